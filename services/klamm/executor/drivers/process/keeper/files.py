"""Puts a job's files in an attempt's scratch folder."""

import os
from pathlib import Path


def write_files(
    scratch: Path, directory: str, files: dict[str, str], owner: tuple[int, int] | None
) -> None:
    """The folder must be new and still the keeper's, so that nobody can have put a link in it.

    Raises `ValueError` for a file that would be outside it.
    """
    made: list[Path] = []
    for name, text in files.items():
        relative = Path(directory, name)
        if relative.is_absolute() or ".." in relative.parts:
            raise ValueError(f"its file {relative} would be outside its scratch folder")
        for folder in reversed(relative.parents[:-1]):
            if not (scratch / folder).is_dir():
                (scratch / folder).mkdir()
                made.append(scratch / folder)
        with (scratch / relative).open("xb") as file:
            file.write(text.encode())
            os.fchmod(file.fileno(), 0o755 if text.startswith("#!") else 0o644)
        made.append(scratch / relative)
    if owner:
        for path in made:
            os.chown(path, *owner)
