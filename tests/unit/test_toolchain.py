"""Finding Java and running Maven, with scripts in their places."""

from contextlib import nullcontext

from klamm.local.cluster.toolchain import find_toolchain


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_maven_and_kafka_get_the_java_behind_a_version_managers_shim(tmp_path, monkeypatch):
    home, shims = tmp_path / "versions" / "a jdk", tmp_path / "shims"
    script(
        home / "bin" / "java",
        f'[ "$1" = -XshowSettings:properties ] && echo "    java.home = {home}" >&2\n'
        "echo 'openjdk version \"21.0.4\"' >&2",
    )
    script(shims / "java", f'exec "{home}/bin/java" "$@"')
    script(shims / "redis-server", "")
    script(
        shims / "mvn",
        'for word; do jars="${word#*=}"; done; /bin/mkdir "$jars"\n'
        'echo "$JAVA_HOME" > "$jars/home"',
    )
    for name in ("JAVA_HOME", "KAFKA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(shims))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    tools = find_toolchain(lambda what: nullcontext())
    assert (tools.kafka_jars / "home").read_text() == f"{home}\n"
    assert tools.java == home / "bin" / "java"
