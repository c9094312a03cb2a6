"""Runs the programs that the docs show, as they stand there."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


@dataclass
class Example:
    language: str
    text: str

    def run(self, cluster, programs=""):
        shell = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}[self.language]
        text = self.text.replace("127.0.0.1:9092", cluster.servers.kafka)
        text = re.sub(r"klamm\.(?=commands|events)", cluster.prefix, text)
        env = os.environ | cluster.env | {"PATH": f"{os.environ['PATH']}:{programs}"}
        done = subprocess.run([*shell, text], env=env, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def example(page, name):
    """The block that follows `<!-- tested: name -->`."""
    pattern = rf"<!-- tested: {name} -->\n```(\w+)\n(.*?)```"
    return Example(*re.search(pattern, (DOCS / page).read_text(), re.DOTALL).groups())
