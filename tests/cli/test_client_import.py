"""The client as a library: what it loads, and what a type checker makes of it."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
from klamm import AsyncClient, Client

async def main(client: Client, other: AsyncClient) -> None:
    reveal_type(client.wait(client.submit(command="true")))
    reveal_type([event async for event in other.watch("a")])
    reveal_type(await other.logs("a", index=1))
    client.cancel(7)
"""


def test_it_loads_no_server_code():
    code = "import sys; from klamm import Client; Client('h:1', 't'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    own = {name.split(".")[1] for name in loaded if name.startswith("klamm.")}
    assert own == {"client", "errors", "identity"}
    assert not {"aiokafka", "faust", "fastapi", "pydantic", "redis", "yaml"} & set(loaded)


def test_it_is_typed(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    said = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    status, events, text, misuse = said.stdout.splitlines()[:4]
    assert "status.JobStatus" in status
    assert "list[klamm_schemas.events.Event]" in events
    assert text.endswith('str"')
    assert 'incompatible type "int"' in misuse
