"""The executor of a test cluster, which plays an attempt's script if it has one.

Its one argument is the file of the scripts. A script is played by a shell in place of the job's
command, so timeouts, stops, logs and results work as for any attempt.
"""

import pickle
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from msgspec import structs

from klamm.executor.driver import RealDriver, Task
from klamm.executor.node import NodeSettings
from klamm.executor.service import serve_host
from klamm.executor.settings import DriverSettings
from klamm.runtime.kafka.clients import Clients
from klamm.service.health import Health
from klamm.service.process import run_service
from klamm.service.settings import ServiceSettings
from klamm.testing.scripts import Outcome, outcome_of
from klamm_schemas.private.spec import Feature

_PLAY = """
printf %s "$OUTPUT"
if [ -n "${RESULT+set}" ]; then printf %s "$RESULT" > "$KLAMM_RESULT_FILE"; fi
sleep "$DURATION_S"
exit "$CODE"
"""
_LONGEST_S = 10**9
_NEEDS_A_SCRIPT = Outcome(
    exit_code=126, output="the test cluster runs no job with an image or secrets; script it\n"
)


class _ScriptingDriver:
    features: tuple[Feature, ...] = ("containers", "pods", "secrets", "watchdogs")
    """So that any job is placed here."""

    def __init__(self, driver: RealDriver, scripts: Path) -> None:
        self._driver, self._scripts = driver, scripts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    def launch(self, task: Task) -> None:
        _, index, number = task.present.attempt
        scripts = pickle.loads(self._scripts.read_bytes())
        outcome = outcome_of(scripts, task.job_id, index, number)
        if outcome is None and (task.launch.image or task.launch.secrets):
            outcome = _NEEDS_A_SCRIPT
        self._driver.launch(_playing(task, outcome) if outcome else task)


def _playing(task: Task, outcome: Outcome) -> Task:
    env = {
        "OUTPUT": outcome.output,
        "DURATION_S": f"{min(outcome.seconds, _LONGEST_S):f}",
        "CODE": str(outcome.exit_code),
        **({} if outcome.result is None else {"RESULT": outcome.result}),
    }
    launch = structs.replace(
        task.launch,
        command=_PLAY,
        env=env,
        templated=False,
        image=None,
        working_dir=None,
        matrix={},
        secrets={},
    )
    return replace(task, launch=launch, row=None)


async def _serve(settings: ServiceSettings, scripts: Path, health: Health) -> None:
    def scripting(driver: RealDriver) -> RealDriver:
        return cast(RealDriver, _ScriptingDriver(driver, scripts))

    clients = Clients(settings, "executor")
    await serve_host(clients, NodeSettings.load(), DriverSettings.load(), health, scripting)


if __name__ == "__main__":
    loaded = ServiceSettings.load()
    run_service("executor", loaded, partial(_serve, loaded, Path(sys.argv[1])))
