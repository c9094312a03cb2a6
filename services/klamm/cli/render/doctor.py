"""Chooses the cluster that `klamm doctor` looks at, and prints what it finds."""

import asyncio
import os
from pathlib import Path

from pydantic import SecretStr

from klamm.cli.render.text import print_json
from klamm.doctor.examination import examine
from klamm.local.cluster.folder import Folder
from klamm.service.settings import ServiceSettings


def run_doctor(directory: Path | None, *, as_json: bool) -> int:
    settings = ServiceSettings.load()
    if directory or not os.environ.get("KLAMM_KAFKA"):
        roll = Folder(directory).running_roll()
        settings = ServiceSettings.model_construct(
            kafka=roll.address("kafka"),
            redis=SecretStr(f"redis://{roll.address('redis')}"),
            topic_prefix=settings.topic_prefix,
        )
    return asyncio.run(_report(settings, as_json))


async def _report(settings: ServiceSettings, as_json: bool) -> int:
    findings = []
    async for finding in examine(settings):
        findings.append(finding)
        if not as_json:
            advice = f"\n{'':9}{finding.advice}" if finding.advice else ""
            print(f"{finding.level:<9}{finding.check}: {finding.message}{advice}", flush=True)
    if as_json:
        print_json({"findings": findings})
    return int(any(finding.level == "fault" for finding in findings))
