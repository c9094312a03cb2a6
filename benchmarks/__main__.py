"""Measures Klamm on a cluster of its own, in namespaces that have no network but loopback."""

import argparse
import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from benchmarks import (
    against,
    comparison,
    costs,
    decisions,
    durability,
    pressure,
    schedule,
    sizing,
    topology,
    versions,
)
from klamm.errors import BadInputError
from klamm.local.cluster.toolchain import find_toolchain
from tests.support.isolation import isolate

_OTHERS = {
    benchmark.__name__: benchmark
    for benchmark in (
        costs.peak,
        durability.brokers,
        sizing.instances,
        costs.idle,
        costs.million,
        pressure.scale,
        decisions.decisions,
        topology.topology,
        pressure.restore,
        pressure.flood,
        pressure.soak,
    )
}


def main() -> None:
    listing = {"peers": comparison.__doc__} | {name: run.__doc__ for name, run in _OTHERS.items()}
    listing["schedule"] = schedule.__doc__
    parser = argparse.ArgumentParser(
        prog="make bench",
        description=__doc__,
        epilog="\n".join(f"{name:<11}{summary}" for name, summary in listing.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help="default: peers")
    parser.add_argument("--against", metavar="COMMIT", help="compare with that commit instead")
    parser.add_argument("--without", action="append", default=[], choices=comparison.PEERS)
    parser.add_argument("--json", action="store_true")
    schedule.add_options(parser)
    options = parser.parse_args()
    names = options.names or ([] if options.against else ["peers"])
    if unknown := set(names) - listing.keys():
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(listing)}")

    results: dict[str, Any] = {}

    def note(name: str, result: dict[str, Any]) -> None:
        results[name] = result
        if not options.json:
            print("\n".join(_lines({name: result})), flush=True)

    try:
        other = versions.install(options.against) if options.against else None
        if "schedule" in names:
            note("schedule", schedule.measure(options))
    except BadInputError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    if (on_a_cluster := [name for name in names if name != "schedule"]) or other:
        for name, result in _measure(on_a_cluster, options.without, other):
            note(name, result)
    if options.json:
        machine = {"cores": os.cpu_count(), "python": platform.python_version()}
        print(json.dumps({"machine": machine} | results, indent=2))


def _measure(
    names: list[str], without: list[str], other: versions.Version | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    find_toolchain(_saying)
    peers = [name for name in comparison.PEERS if "peers" in names and name not in without]
    programs = {name: comparison.PEERS[name].fetch(_saying) for name in peers}
    isolate()
    for name in names:
        with _all_output_to_stderr():
            result = comparison.compare(programs) if name == "peers" else _OTHERS[name]()
        yield name, result
    if other:
        with _all_output_to_stderr():
            result = against.compare(other)
        yield "against", result


def _saying(what: str) -> nullcontext[None]:
    print(what, file=sys.stderr)
    return nullcontext()


@contextmanager
def _all_output_to_stderr() -> Iterator[None]:
    """HyperQueue's library prints."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    yield
    os.dup2(stdout, 1)


def _lines(results: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in results.items():
        if not isinstance(value, dict):
            yield f"{indent + name:<44}{_figure(value)}"
        elif any(isinstance(part, dict) for part in value.values()):
            yield indent + name
            yield from _lines(value, indent + "  ")
        else:
            figures = ", ".join(f"{part} {_figure(figure)}" for part, figure in value.items())
            yield f"{indent + name:<44}{figures}"


def _figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return {"True": "yes", "False": "NO"}.get(str(value), str(value))


if __name__ == "__main__":
    main()
