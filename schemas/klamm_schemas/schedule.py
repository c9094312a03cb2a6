"""A schedule, as users write it."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from klamm_schemas.cron import as_cron, as_zone
from klamm_schemas.durations import format_instant
from klamm_schemas.forms import Form, refuse
from klamm_schemas.ids import is_manifest
from klamm_schemas.job import Job
from klamm_schemas.labels import SCHEDULE_LABEL
from klamm_schemas.limits import MAX_SCHEDULE_NAME_LENGTH
from klamm_schemas.pipeline import Stages, changed, jobs_of_run
from klamm_schemas.reading import AnyJob
from klamm_schemas.values import Duration, Name

Overlap = Literal["skip", "allow", "replace"]

_FIELDS_WITH_SECONDS = 6


class Schedule(Form):
    """Starts a job, or a pipeline, at the times of a cron expression."""

    type: Literal["schedule"] = "schedule"
    """The kind of definition. A file must give it."""
    name: Name
    """Its name, which is unique in the cluster. A run's id is `<name>@<its time in UTC>`."""
    cron: Annotated[str, BeforeValidator(as_cron)]
    """Minute, hour, day of month, month and day of week, or a name such as `@daily`. In UTC, a
    field for the second may come first."""
    time_zone: Annotated[str, BeforeValidator(as_zone)] = "UTC"
    """The zone in which `cron` is read, such as `Europe/Berlin`."""
    overlap: Overlap = "skip"
    """What becomes of a run while an earlier one has not finished. `replace` cancels the earlier
    one, and starts the new one once that has stopped."""
    catch_up: Duration = timedelta(hours=1)
    """A run that an outage has delayed by more than this is skipped."""
    paused: bool | None = None
    """Whether it starts no run by itself. Default: as it was, and `false` for a new schedule."""
    job: AnyJob | None = None
    """The job of each run, without an id."""
    jobs: Stages | None = None
    """Instead of `job`: a pipeline. Each job gets the id `<the run's>.<its own>`."""

    @property
    def templates(self) -> list[Job]:
        return [self.job] if self.job else self.jobs or []

    def jobs_at(self, time: str) -> list[Job]:
        """Those of the run whose id ends in this time."""
        run_id = f"{self.name}@{time}"
        labels, env = {SCHEDULE_LABEL: self.name}, {"KLAMM_SCHEDULED_AT": time}
        if self.job:
            return [changed(self.job, {"id": run_id}, labels, env, "job")]
        jobs = jobs_of_run(run_id, self.templates)
        return [changed(job, {}, labels, env, "jobs", n) for n, job in enumerate(jobs)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.name) > MAX_SCHEDULE_NAME_LENGTH:
            refuse(f"is longer than the limit of {MAX_SCHEDULE_NAME_LENGTH} characters", "name")
        if (self.job is None) == (self.jobs is None):
            refuse("a schedule needs either a job or jobs")
        if self.job and self.job.id is not None:
            refuse("must be left out, since each run has its own", "job", "id")
        if len(self.cron.split()) == _FIELDS_WITH_SECONDS and self.time_zone != "UTC":
            refuse("can have a field for the second only in the time zone UTC", "cron")
        if self.catch_up < timedelta(seconds=1):
            refuse("must be at least 1s, since every run is a little late", "catch_up")
        # A triggered run's time is the longer one.
        self.jobs_at(format_instant(0))
        return self


def read_schedule(data: Any) -> Schedule:
    """In Klamm's own form, or as a CronJob manifest. Raises `ValidationError`."""
    if is_manifest(data):
        from klamm_schemas.kubernetes.cron_job import schedule_of_manifest

        return schedule_of_manifest(data)
    return Schedule.model_validate(data)
