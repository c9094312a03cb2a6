"""Which of Buildkite's jobs this stack takes, and the job that runs the agent for one."""

import re
from collections.abc import Mapping
from typing import Any

import structlog
from pydantic import ValidationError

from klamm.buildkite.agent import agent_command
from klamm.buildkite.api import Origin, Scheduled
from klamm.buildkite.settings import BuildkiteSettings
from klamm.errors import BadInputError
from klamm.files.documents import read_documents
from klamm_schemas.forms import describe, printable
from klamm_schemas.job import Job
from klamm_schemas.limits import MAX_INTEGER, MAX_LABEL_LENGTH

STACK_LABEL = "buildkite/stack"

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_NOT_TAGS = ("queue", "resource_class")
_OF_SEVERAL = ("id", "completions", "matrix", "indexes", "gang", "suspend")
_TOKEN = "BUILDKITE_AGENT_TOKEN"
# A build cannot be taken up again, so it is not preempted.
_DEFAULTS = {"preemptible": False, "timeout": "6h", "ttl_after_finished": "1d"}
_PATHS = {"BUILDKITE_BUILD_PATH": "builds", "BUILDKITE_PLUGINS_PATH": "plugins"}

log = structlog.get_logger()


def is_for(job: Scheduled, tags: Mapping[str, str]) -> bool:
    rules = (rule.partition("=") for rule in job.agent_query_rules or ())
    return bool(_UUID.fullmatch(job.id)) and all(
        name in tags and value in ("*", tags[name])
        for name, equals, value in rules
        if name and equals and name not in _NOT_TAGS
    )


class Template:
    def __init__(self, settings: BuildkiteSettings) -> None:
        self._settings = settings
        file = settings.buildkite_job
        written = _read(str(file)) if file else {}
        command = {} if "args" in written else {"command": ["buildkite-agent", "start"]}
        try:
            job = Job.model_validate(_DEFAULTS | command | written)
        except ValidationError as error:
            raise BadInputError(f"{file}: {describe(error)}") from None
        if _TOKEN in job.env:
            raise BadInputError(f"{file}: env.{_TOKEN}: would be stored in Kafka; use secrets")
        if job.command:
            wrapped = agent_command(job.command, is_process=not job.image)
            job = job.model_copy(update={"command": wrapped})
        else:
            log.warning("without a command, a job that is stopped does not cancel its build")
        self._job = job

    def job_for(self, scheduled: Scheduled, queue: str) -> dict[str, Any]:
        job, settings = self._job, self._settings
        pipeline, build, step = (
            part or Origin() for part in (scheduled.pipeline, scheduled.build, scheduled.step)
        )
        facts = {
            STACK_LABEL: settings.buildkite_stack,
            "buildkite/pipeline": pipeline.slug,
            "buildkite/build": build.number,
            "buildkite/branch": build.branch,
            "buildkite/step": step.key,
        }
        labels = {
            n: printable(str(v))[:MAX_LABEL_LENGTH] for n, v in facts.items() if v is not None
        }
        tags = settings.buildkite_tags | {"queue": queue}
        env = {
            # An image has its own.
            **({} if job.image else _PATHS),
            "BUILDKITE_AGENT_ENDPOINT": settings.endpoint,
            "BUILDKITE_AGENT_TAGS": ",".join(f"{name}={value}" for name, value in tags.items()),
            **job.env,
            "BUILDKITE_AGENT_ACQUIRE_JOB": scheduled.id,
        }
        priority = job.priority + (scheduled.priority or 0)
        return job.as_data() | {
            "id": scheduled.id,
            "labels": job.labels | labels,
            "priority": max(-MAX_INTEGER, min(priority, MAX_INTEGER)),
            "env": env,
            "secrets": {_TOKEN: "buildkite-agent-token"} | job.secrets,
        }


def _read(file: str) -> dict[str, Any]:
    documents = list(read_documents(file))
    if len(documents) != 1 or not isinstance(written := documents[0].data, dict):
        raise BadInputError(f"{file}: must hold the fields of one job")
    if forbidden := written.keys() & _OF_SEVERAL:
        name = forbidden.pop()
        raise BadInputError(f"{file}: {name}: cannot be set, since one agent runs for each job")
    return written
