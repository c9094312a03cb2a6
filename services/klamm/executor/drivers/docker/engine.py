"""The calls to Docker. All of them block."""

import signal
import struct
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils import decode_json_header
from urllib3.exceptions import HTTPError

from klamm.executor.drivers.common.metadata import INFO_KEY, OWNER_LABEL, AttemptInfo, name_of
from klamm_schemas.codec import decode

StopReason = Literal["stopped", "timed-out", "stalled", "cut-off"]

_TIMEOUT_S = 60
_PROBE_S = 3
_FRAME = struct.Struct(">BxxxL")
_STDERR = 2
_IRREGULAR = 0x8F280000
"""The bits of Go's `fs.ModeType`, in which the engine gives the kind of a file."""


class FileStatus(NamedTuple):
    is_regular: bool
    size: int
    modified_at: str


class Machine(NamedTuple):
    cpus: int
    memory_bytes: int


class OutageError(Exception):
    """The engine did not answer, so the call may or may not have had its effect."""


class RefusedError(Exception):
    """The engine answered with an error."""

    @property
    def is_disk_full(self) -> bool:
        # The engine has no code for this: it answers 500, or just a message in a pull's progress.
        # A test checks the words on a real engine.
        return "no space left on device" in str(self)


class MissingError(RefusedError):
    pass


def engine_answers() -> bool:
    with suppress(OutageError, RefusedError), _translated():
        return bool(docker.from_env(timeout=_PROBE_S).ping())
    return False


class Engine:
    def __init__(self) -> None:
        with _translated():
            self._api = docker.from_env(timeout=_TIMEOUT_S).api
            info = self._api.info()
        self.machine = Machine(info["NCPU"], info["MemTotal"])

    def list_attempts(self, owner: str, *, running: bool = False) -> list[tuple[str, AttemptInfo]]:
        """Returns the id and the attempt of each container that belongs to this executor."""
        with _translated():
            found = self._api.containers(
                all=not running, filters={"label": f"{OWNER_LABEL}={owner}"}
            )
        return [(item["Id"], decode(AttemptInfo, item["Labels"][INFO_KEY])) for item in found]

    def has_image(self, image: str) -> bool:
        with suppress(MissingError), _translated():
            return bool(self._api.inspect_image(image))  # type: ignore[no-untyped-call]
        return False

    def folder_of(self, image: str) -> str:
        with _translated():
            details = self._api.inspect_image(image)  # type: ignore[no-untyped-call]
        return str((details["Config"] or {}).get("WorkingDir") or "/")

    def pull(self, image: str, is_given_up: threading.Event) -> None:
        with _translated():
            for progress in self._api.pull(image, stream=True, decode=True):
                if is_given_up.is_set():
                    return
                if "error" in progress:
                    raise RefusedError(progress["error"])

    def create(self, name: str, config: dict[str, Any]) -> str:
        with _translated():
            create = self._api.create_container_from_config
            return str(create(config, name)["Id"])  # type: ignore[no-untyped-call]

    def start(self, container: str) -> None:
        with _translated():
            self._api.start(container)

    def inspect(self, container: str) -> dict[str, Any]:
        with _translated():
            return dict(self._api.inspect_container(container))

    def wait(self, container: str) -> None:
        with _translated():
            self._api.wait(container, timeout=None)

    def output(self, container: str) -> Iterator[tuple[str, bytes]]:
        """Yields a container's whole output. The library's `logs` does not tell the streams
        apart."""
        url = self._url(container, "logs")
        wanted = {"stdout": 1, "stderr": 1, "follow": 1}
        with (
            _translated(),
            self._api.get(url, params=wanted, stream=True, timeout=None) as response,
        ):
            if not response.ok:
                raise RefusedError(response.text)
            pending = b""
            for data in response.iter_content(None):
                pending += data
                while len(pending) >= _FRAME.size:
                    stream, size = _FRAME.unpack_from(pending)
                    if len(pending) < (end := _FRAME.size + size):
                        break
                    yield "stderr" if stream == _STDERR else "stdout", pending[_FRAME.size : end]
                    pending = pending[end:]

    def stats(self, container: str) -> dict[str, Any]:
        with _translated():
            return dict(self._api.stats(container, stream=False, one_shot=True))

    def put_archive(self, container: str, archive: bytes) -> None:
        with _translated():
            self._api.put_archive(container, "/", archive)

    def stat_file(self, container: str, path: str) -> FileStatus | None:
        """Returns None if there is no such file. It does not follow a link."""
        url = self._url(container, "archive")
        with _translated():
            response = self._api.head(url, params={"path": path}, timeout=_TIMEOUT_S)
        if response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if not response.ok:
            raise RefusedError(response.reason)
        found = decode_json_header(response.headers["X-Docker-Container-Path-Stat"])
        return FileStatus(not found["mode"] & _IRREGULAR, found["size"], found["mtime"])

    def read_end(self, container: str, path: str, size: int) -> bytes:
        """Returns the last bytes of a file, and none of anything but a regular one."""
        url, end = self._url(container, "archive"), b""
        with (
            _translated(),
            self._api.get(url, params={"path": path}, stream=True, timeout=_TIMEOUT_S) as response,
        ):
            if not response.ok:
                is_missing = response.status_code == HTTPStatus.NOT_FOUND
                raise (MissingError if is_missing else RefusedError)(response.text)
            # The library's `get_archive` could not be closed before a huge folder had been sent.
            with tarfile.open(fileobj=response.raw, mode="r|*") as tar:
                entry = tar.next()
                file = tar.extractfile(entry) if entry and entry.isreg() else None
                while file and (data := file.read(size)):
                    end = (end + data)[-size:]
        return end

    def record_stop_reason(self, info: AttemptInfo, stop_reason: StopReason) -> None:
        """Appends the reason to the container's name.

        The container is looked up by its original name, so only the first reason is recorded.
        """
        name = name_of(info.present.attempt)
        with suppress(RefusedError), _translated():
            if self._api.inspect_container(name)["State"]["Status"] != "exited":
                self._api.rename(name, f"{name}.{stop_reason}")

    def send(self, container: str, number: signal.Signals) -> None:
        # It may have just exited.
        with suppress(RefusedError), _translated():
            self._api.kill(container, int(number))

    def remove(self, container: str) -> None:
        with suppress(MissingError), _translated():
            self._api.remove_container(container, v=True, force=True)

    def _url(self, container: str, part: str) -> str:
        return f"{self._api.base_url}/v{self._api.api_version}/containers/{container}/{part}"


def stop_reason_of(details: dict[str, Any]) -> str:
    return str(details["Name"]).partition(".")[2]


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except NotFound as error:
        raise MissingError(error.explanation) from None
    except APIError as error:
        raise RefusedError(error.explanation) from None
    except tarfile.TarError as error:
        raise RefusedError(str(error)) from None
    except (OSError, HTTPError) as error:
        raise OutageError(str(error)) from None
    except DockerException as error:
        if isinstance(error.__context__, OSError):
            raise OutageError(str(error)) from None
        raise RefusedError(str(error)) from None
