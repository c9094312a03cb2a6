"""A folder that the release's `klamm up` made opens with the working tree's."""

from functools import partial

from tests.release.comparing import assert_kept
from tests.support.command import KLAMM, klamm, klamm_json


def test_up_goes_on_where_the_release_went_down(release, tmp_path):
    env = {"KLAMM_DIR": tmp_path / "cluster"}
    old = partial(klamm, program=release.program, env=env)
    new = partial(klamm, env=env)

    def shown(program):
        ask = partial(klamm_json, program=program, env=env)
        cluster = ask("ps")
        return {
            "token_file": cluster["token_file"],
            "done": ask("status", "done"),
            "logs": ask("logs", "done"),
            "tokens": ask("token", "list"),
            "link": ask("web")["url"].partition("#")[2],
        }

    try:
        old("up", "--detach")
        old("submit", "-", input='{"id": "later", "command": "true", "suspend": true}')
        old("submit", "--wait", "-", input='{"id": "done", "command": "echo hello"}')
        old("token", "create", "reader", "--role", "read")
        before = shown(release.program)
        old("down")

        new("up", "--detach")
        assert_kept(before, shown(KLAMM))
        assert before["logs"]["text"] == "hello\n"
        new("resume", "later")
        new("wait", "later", "--timeout", "2m")
    finally:
        new("down")
