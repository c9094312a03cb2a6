"""The environment of the Python processes that drivers start: the keeper and the Docker guard."""

import os
from pathlib import Path

_FOR_PYTHON = ("LD_LIBRARY_PATH", "PYTHONHOME")
_IMPORT_ROOT = Path(__file__).parents[4]
"""The folder that holds the `klamm` package."""


def python_environment() -> dict[str, str]:
    """Jobs can read these processes' variables, so none of the service's settings is passed on."""
    inherited = {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ}
    return {"PYTHONPATH": str(_IMPORT_ROOT), "PYTHONUTF8": "1"} | inherited
