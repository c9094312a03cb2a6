import pytest

from tests.support.command import klamm, klamm_json


def test_a_token_is_shown_once_and_kept_as_a_hash(tmp_path):
    env = {"KLAMM_DIR": tmp_path}
    secret = klamm("token", "create", "007", "--role=submit", "--queue=no", env=env).stdout.strip()
    assert secret not in (tmp_path / "keyring.yaml").read_text()
    assert klamm_json("token", "list", env=env)["tokens"] == [
        {"name": "007", "role": "submit", "queues": ["no"], "user": None, "rate_limit": None}
    ]
    assert (
        "delete it first"
        in klamm("token", "create", "007", "--role=read", env=env, expect=2).stderr
    )
    klamm("token", "delete", "007", env=env)
    assert "there is no token 007" in klamm("token", "delete", "007", env=env, expect=1).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tokens: [", "is not YAML"),
        ("tokens: [{name: a, role: boss, sha256: x}]", "tokens[0].role: must be"),
        (f"tokens: [{{name: a, role: submit, sha256: {'0' * 64}}}]", "needs at least one"),
    ],
)
def test_a_broken_keyring_is_named_and_left_as_it_is(tmp_path, text, cause):
    (path := tmp_path / "keyring.yaml").write_text(text)
    assert cause in klamm("token", "create", "b", "--role=read", "--keyring", path, expect=2).stderr
    assert path.read_text() == text
