"""Writes the lists of names to a folder."""

import argparse
from pathlib import Path

from tests.release.names.commands import commands
from tests.release.names.documents import fields, routes, topics
from tests.release.names.listing import format_listing, parse_listing
from tests.release.names.outputs import outputs
from tests.release.names.python import exports
from tests.release.names.services import metrics, settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=Path, help="the source tree of the installed code")
parser.add_argument("folder", type=Path)
parser.add_argument("--against", type=Path, help="the released lists that these are to be held to")
options = parser.parse_args()

released_commands = None
if options.against:
    # A newer command may need arguments that nothing here knows of.
    subjects = parse_listing((options.against / "outputs.txt").read_text())
    released_commands = {subject.partition(" --json")[0] for subject in subjects}

finders = {
    "commands": commands(),
    "outputs": outputs(released_commands),
    "fields": fields(options.source),
    "topics": topics(options.source),
    "routes": routes(),
    "settings": settings(),
    "metrics": metrics(),
    "python": exports(with_imported=bool(options.against)),
}
options.folder.mkdir(exist_ok=True)
for name, pairs in finders.items():
    text = format_listing(pairs)
    (options.folder / f"{name}.txt").write_text(text)
