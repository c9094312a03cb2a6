"""The keys of what each command prints with --json, found by running it."""

import json
import os
import socket
from contextlib import chdir, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import klamm
from klamm.identity import identity
from tests.release.names.commands import KLAMM, all_commands
from tests.release.names.documents import NOT_UNFOLDED
from tests.release.names.stand_in import stand_in_gateway

_JOB = {"id": "x", "command": "true"}
_FILES = {
    "job.json": _JOB,
    "queue.json": {"name": "q"},
    "scenario.json": {
        "nodes": [{"name": "n", "resources": {"cpu": 1}}],
        "steps": [{"command": {"type": "submit", "job": _JOB}}],
    },
}
_ARGUMENTS = {
    "run": "job.json",
    "simulate": "scenario.json --report report.json",
    "validate": "job.json queue.json scenario.json",
    "submit": "job.json",
    "apply": "queue.json",
    "update": "x --priority 1",
    "token create": "reader --role read",
}
"""Any other command that takes an argument gets `x`."""
_VARIANTS = {"submit --wait": "job.json", "rerun --wait": "x"}


def outputs(wanted=None):
    """Of every command that has --json, or of the `wanted` ones."""
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        stand_in_gateway() as url,
        # It never listens, so `doctor` is refused at once.
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.1", 0))
        _prepare(Path(folder), closed.getsockname()[1])
        env = {
            "KLAMM_GATEWAY": url,
            "KLAMM_TOKEN": "x",
            "KLAMM_DIR": folder,
            "KLAMM_KEYRING_FILE": "keyring.yaml",
        }
        with patch.dict(os.environ, env):
            for command, arguments in _invocations():
                if wanted is None or f"klamm {command}" in wanted:
                    yield from _keys(_printed(command, arguments), f"klamm {command} --json ")
            report = json.loads(Path("report.json").read_text())
            yield from _keys(report, "klamm simulate --report ")
            with klamm.Client() as client:
                yield "klamm.Client.events() gives", next(client.events())._fields


def _prepare(folder, port):
    for name, content in _FILES.items():
        (folder / name).write_text(json.dumps(content))
    ports = dict.fromkeys(("kafka", "redis", "gateway-0"), port)
    # A local cluster counts as running while one of its processes does.
    this_process = {"name": "gateway", "pid": os.getpid(), "identity": identity(os.getpid())}
    cluster = {"version": 1, "ports": ports, "processes": [this_process]}
    (folder / "cluster.json").write_text(json.dumps(cluster))


def _invocations():
    for path, command in all_commands():
        if any("--json" in parameter.opts for parameter in command.params):
            name = path.removeprefix("klamm ")
            kinds = {parameter.param_type_name for parameter in command.params}
            yield name, _ARGUMENTS.get(name, "x" if "argument" in kinds else "")
    yield from _VARIANTS.items()


def _printed(command, arguments):
    output = TextIOWrapper(BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(output):
        KLAMM.main(f"{command} {arguments} --json".split(), "klamm", standalone_mode=False)
    printed = output.buffer.getvalue()
    assert printed, f"klamm {command} --json printed nothing"
    return json.loads(printed)


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict) and value:
        yield path.rstrip(), value
        for key, inner in value.items():
            if key not in NOT_UNFOLDED:
                yield from _keys(inner, f"{path}.{key}")
