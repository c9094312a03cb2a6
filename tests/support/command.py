"""Runs the `klamm` command as a user does."""

import json
import os
import subprocess
import sys

KLAMM = [sys.executable, "-m", "klamm"]


def klamm(*arguments, expect=0, env=None, program=KLAMM, **options):
    done = subprocess.run(
        [*program, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def klamm_json(*arguments, **options):
    return json.loads(klamm(*arguments, "--json", **options).stdout)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path
