"""`klamm doctor` checks a cluster's health."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from klamm.cli.options import (
    AsJson,
    Directory,
    connect,
)

if TYPE_CHECKING:
    from klamm.service.settings import ServiceSettings
    from klamm_schemas.findings import Finding

app = typer.Typer()


@app.command()
def doctor(directory: Directory = None, as_json: AsJson = False) -> None:
    """Check the broker, the topics, each service, the executors and Redis.

    It looks at the cluster that KLAMM_KAFKA and KLAMM_REDIS name. Without KLAMM_KAFKA it asks the
    gateway in KLAMM_GATEWAY, which takes an admin's token, and else it looks at the local cluster.
    Exits with 1 if it finds a fault.

    \b
    KLAMM_KAFKA=broker:9092 KLAMM_REDIS=redis://cache klamm doctor
    """
    import asyncio

    from klamm.cli.render.text import print_json

    if os.environ.get("KLAMM_GATEWAY") and not (directory or os.environ.get("KLAMM_KAFKA")):
        findings = _ask_gateway(quiet=as_json)
    else:
        findings = asyncio.run(_run_checks(_settings(directory), quiet=as_json))
    if as_json:
        print_json({"findings": findings})
    if any(finding.level == "fault" for finding in findings):
        raise typer.Exit(1)


def _ask_gateway(*, quiet: bool) -> list["Finding"]:
    from klamm.cli.render.doctor import finding_lines
    from klamm.errors import UnavailableError
    from klamm_schemas.findings import Finding

    try:
        findings = connect().doctor()
    except UnavailableError as error:
        advice = "Check that it runs, or set KLAMM_KAFKA and KLAMM_REDIS to look without it."
        findings = [Finding("gateway", "fault", str(error), advice)]
    if not quiet:
        print("\n".join(map(finding_lines, findings)))
    return findings


def _settings(directory: Path | None) -> "ServiceSettings":
    from pydantic import SecretStr

    from klamm.local.cluster.folder import Folder
    from klamm.service.settings import ServiceSettings

    settings = ServiceSettings.load()
    if os.environ.get("KLAMM_KAFKA") and not directory:
        return settings
    state = Folder(directory).read_running_state()
    return ServiceSettings.model_construct(
        kafka=state.address("kafka"),
        redis=SecretStr(f"redis://{state.address('redis')}"),
        topic_prefix=settings.topic_prefix,
    )


async def _run_checks(settings: "ServiceSettings", *, quiet: bool) -> list["Finding"]:
    """Prints each finding as it comes, since some checks take many seconds."""
    from klamm.cli.render.doctor import finding_lines
    from klamm.doctor.checks import run_checks

    findings = []
    async for finding in run_checks(settings):
        findings.append(finding)
        if not quiet:
            print(finding_lines(finding), flush=True)
    return findings
