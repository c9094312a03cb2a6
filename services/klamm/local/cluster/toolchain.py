"""Finds Java, Kafka and Redis, and fetches what is missing into the user's cache."""

import fcntl
import hashlib
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from klamm.errors import KlammError

Progress = Callable[[str], AbstractContextManager[object]]
"""Shows that something is under way, for as long as its block lasts."""

_POM = Path(__file__).with_name("pom.xml")
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_OLDEST_JAVA = 17
_FETCH_TIMEOUT_S = 900


@dataclass(frozen=True)
class Toolchain:
    java: Path
    kafka_jars: Path
    redis: Path


def find_toolchain(progress: Progress) -> Toolchain:
    java = _java(progress)
    return Toolchain(java, _kafka_jars(java, progress), _redis(progress))


def _java(progress: Progress) -> Path:
    home = os.environ.get("JAVA_HOME")
    for candidate in (home and f"{home}/bin/java", shutil.which("java")):
        if candidate and (java := _program_behind(candidate)):
            return java
    advice = f"install Java {_OLDEST_JAVA} or later (on Debian, default-jre-headless)"
    return from_conda("java", ["openjdk >=17,<22"], "lib/jvm/bin/java", advice, progress)


def _program_behind(java: str) -> Path | None:
    """The `java` in the home of the Java that this one starts, or None if that is too old.

    A version manager's shim lies outside that home, and may choose another Java in another folder.
    """
    command = [java, "-XshowSettings:properties", "-version"]
    try:
        output_text = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(r'version "(\d+)', output_text)
    home = re.search(r"^ *java\.home = (.+)$", output_text, re.MULTILINE)
    if not (version and home) or int(version[1]) < _OLDEST_JAVA:
        return None
    return Path(home[1], "bin", "java")


def _redis(progress: Progress) -> Path:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return Path(found)
    advice = "install Redis (on Debian, redis-server)"
    return from_conda("redis", ["redis-server"], "bin/redis-server", advice, progress)


def _maven(progress: Progress) -> Path:
    if found := shutil.which("mvn"):
        return Path(found)
    advice = "install Maven (on Debian, maven), or unpack Kafka 4 and set KAFKA_HOME"
    return from_conda("maven", ["maven >=3.8,<4", "openjdk >=17,<22"], "bin/mvn", advice, progress)


def _kafka_jars(java: Path, progress: Progress) -> Path:
    if home := os.environ.get("KAFKA_HOME"):
        if not any(Path(home, "libs").glob("kafka_2.13-[4-9].*.jar")):
            raise KlammError(f"KAFKA_HOME is {home}, but {home}/libs holds no Kafka 4")
        return Path(home, "libs").absolute()
    pom = _POM.read_bytes()
    with cached(f"kafka-{hashlib.sha256(pom).hexdigest()[:12]}") as (jars, is_there):
        if not is_there:
            maven = _maven(progress)
            with progress("fetching Kafka with Maven"), tempfile.TemporaryDirectory() as project:
                Path(project, "pom.xml").write_bytes(pom)
                _run_maven(maven, java, Path(project), jars)
    return jars


def _run_maven(maven: Path, java: Path, project: Path, jars: Path) -> None:
    environment = os.environ | {"JAVA_HOME": str(java.resolve().parents[1])}
    goal = [_COPY_JARS, "-DincludeScope=runtime", f"-DoutputDirectory={jars}"]
    # A Java that was fetched knows nothing of this machine's authorities, such as a proxy's.
    bundle, store = ssl.get_default_verify_paths().cafile, project / "trust.jks"
    if bundle and java.is_relative_to(user_cache_path("klamm")):
        convert = [str(java), str(_POM.with_name("Trust.java")), bundle, str(store)]
        if _run(convert, environment) is None:
            options = environment.get("MAVEN_OPTS", "")
            environment["MAVEN_OPTS"] = f"-Djavax.net.ssl.trustStore={store} {options}"
    command = [str(maven), "--batch-mode", "--quiet", "--file", str(project), *goal]
    if fault := _run(command, environment):
        raise KlammError(
            f"Maven could not fetch Kafka ({fault})\nCheck Maven's mirror and proxy in "
            "~/.m2/settings.xml, or unpack Kafka 4 and set KAFKA_HOME"
        )


def from_conda(name: str, specs: list[str], program: str, advice: str, progress: Progress) -> Path:
    with cached(name) as (prefix, is_there):
        if not is_there:
            command = [sys.executable, "-P", "-m", "klamm.local.cluster.conda", str(prefix), *specs]
            with progress(f"fetching {name} from conda-forge"):
                if fault := _run(command, dict(os.environ)):
                    raise KlammError(f"could not fetch {name} ({fault}); {advice}")
    return prefix / program


def _run(command: list[str], environment: dict[str, str]) -> str | None:
    """Runs a command. Returns a description of its failure, or None if it succeeded."""
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_FETCH_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    output_text = " ".join((done.stdout + done.stderr).split())[:600]
    if done.returncode == 0:
        return None
    return output_text or f"exit code {done.returncode}"


@contextmanager
def cached(name: str) -> Iterator[tuple[Path, bool]]:
    """Yields a folder in the cache and whether it is complete, which it is once the block ends
    without an error."""
    cache = user_cache_path("klamm")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = (cache / f"{name}.lock").open("w")
    except OSError as error:
        raise KlammError(f"cannot write to {cache}; set XDG_CACHE_HOME: {error}") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = cache / name / ".complete"
        if not complete.exists():
            shutil.rmtree(cache / name, ignore_errors=True)
        yield cache / name, complete.exists()
        complete.touch()
