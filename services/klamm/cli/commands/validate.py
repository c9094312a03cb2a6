"""`klamm validate` checks files without sending them anywhere."""

from typing import Annotated

import typer

from klamm.cli.options import (
    AsJson,
)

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

    from klamm.cli.render.text import print_json
    from klamm.cli.submitting.near_names import warn_without_cluster
    from klamm.files.jobs import read_files

    contents = read_files(files)
    scheduled = [job for schedule in contents.schedules for job in schedule.templates]
    warn_without_cluster([*contents.jobs, *scheduled], contents.definitions)
    counts = Counter(job=len(contents.jobs))
    counts.update(definition.type for definition in contents.definitions)
    counts.update(schedule=len(contents.schedules), scenario=len(contents.scenarios))
    if as_json:
        print_json({"valid": +counts})
        return
    found = [_counted(count, kind) for kind, count in counts.items() if count]
    print(f"valid: {', '.join(found)}")


def _counted(count: int, kind: str) -> str:
    if count == 1:
        return f"1 {kind}"
    plural = "aliases" if kind == "alias" else f"{kind}s"
    return f"{count} {plural}"
