"""Installs packages from conda-forge: `python -m klamm.local.cluster.conda PREFIX SPEC...`.

It is a program of its own because rattler's threads can crash an interpreter as it exits.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def _install(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
