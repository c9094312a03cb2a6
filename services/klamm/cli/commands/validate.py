"""`klamm validate` checks files without sending them anywhere."""

from typing import TYPE_CHECKING, Annotated

import typer

from klamm.cli.options import (
    AsJson,
)

if TYPE_CHECKING:
    from klamm_schemas.pod import Pod

app = typer.Typer()


@app.command()
def validate(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Check files of jobs, queues, schedules or scenarios. Exits with 2 if anything is wrong.

    \b
    klamm validate jobs.yaml queues.yaml
    """
    from collections import Counter

    from klamm.cli.render.text import print_json, print_note
    from klamm.cli.submitting.near_names import warn_without_cluster
    from klamm.files.jobs import read_files

    contents = read_files(files)
    scheduled = [job for schedule in contents.schedules for job in schedule.templates]
    warn_without_cluster([*contents.jobs, *scheduled], contents.definitions)
    for notice in contents.notices:
        print_note(notice)
    for job in (*contents.jobs, *scheduled):
        if job.pod and (cause := _why_refused(job.pod)):
            print_note(
                f"warning: by default, Kubernetes executors refuse {job.id or 'a job'}: {cause}"
            )
    counts = Counter(job=len(contents.jobs))
    counts.update(definition.type for definition in contents.definitions)
    counts.update(schedule=len(contents.schedules), scenario=len(contents.scenarios))
    if as_json:
        print_json({"valid": +counts})
        return
    found = [_counted(count, kind) for kind, count in counts.items() if count]
    print(f"valid: {', '.join(found)}")


def _why_refused(pod: "Pod") -> str | None:
    from klamm.executor.drivers.kubernetes.allowed import AllowList
    from klamm_schemas.forms import printable
    from klamm_schemas.private.spec import PodFields

    cause = AllowList().why_refused(PodFields(**dict(pod)))
    return cause and printable(cause)


def _counted(count: int, kind: str) -> str:
    plurals = {"alias": "aliases", "priority_class": "priority classes", "topology": "topologies"}
    return (
        f"1 {kind.replace('_', ' ')}" if count == 1 else f"{count} {plurals.get(kind, f'{kind}s')}"
    )
