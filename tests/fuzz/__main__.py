"""Fuzzes each parser with Atheris for a while. Input that breaks one is saved, and named."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["klamm", "klamm_schemas"]):
    from tests.fuzz.targets import SAMPLES

TARGETS = {target.__name__: target for target in SAMPLES}


def fuzz(target, seconds):
    corpus = Path(tempfile.mkdtemp(prefix="klamm-fuzz-"))
    for number, sample in enumerate(SAMPLES[target]):
        (corpus / str(number)).write_bytes(sample)
    flags = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={corpus}/"]
    atheris.Setup(
        [sys.argv[0], str(corpus), *flags, "-verbosity=0", "-print_final_stats=1"], target
    )
    atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=int, default=60, help="for each")
    options = parser.parse_args()
    if options.target:
        fuzz(TARGETS[options.target], options.seconds)
    # Atheris ends its process.
    runs = ([sys.executable, "-m", "tests.fuzz", name, *sys.argv[1:]] for name in TARGETS)
    sys.exit(max(subprocess.run(run).returncode != 0 for run in runs))
