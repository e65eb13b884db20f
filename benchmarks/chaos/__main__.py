"""`python -m benchmarks.chaos [PART...]`: exits 1 if a goal is missed."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.chaos import memory, overload, swaps

Row = tuple[str, object, str, bool]  # what, its value, the goal, and whether that is met


def _cost(folder: Path, _: argparse.Namespace) -> Iterator[Row]:
    yield "The web process's processor time for a 500x375 JPEG, ms", f"{overload.cost(folder, 1000):.2f}", "", True


def _overload(folder: Path, options: argparse.Namespace) -> Iterator[Row]:
    for capacity, seconds in ((1.6, 30), (12, 15)):
        result = overload.run(folder / str(capacity), capacity, seconds, patience=3, seed=options.seed)
        load, slowest = f"At 4 times a capacity of {capacity:g} a second", max(result.refusal_ms, default=0)
        yield f"{load}: answers in time / capacity", f"{result.share:.2f}", "at least 0.85", result.share >= 0.85
        yield (
            f"{load}: slowest of {len(result.refusal_ms)} refusals, ms",
            f"{slowest:.0f}",
            "under 50",
            0 < slowest < 50,
        )
        yield f"{load}: other errors", len(result.errors), "0", not result.errors


def _memory(folder: Path, options: argparse.Namespace) -> Iterator[Row]:
    result = memory.run(folder, shrink=1, rounds=2, seed=options.seed)
    yield "Peak memory above idle, MiB", f"{result.peak_mib:.0f}", "at most 1024", result.peak_mib <= 1024
    yield "Memory above idle afterwards, MiB", f"{result.after_mib:.0f}", "at most 150", result.after_mib <= 150
    yield "Large requests with an unexpected status", result.unexpected or 0, "0", not result.unexpected


def _swaps(folder: Path, options: argparse.Namespace) -> Iterator[Row]:
    result = swaps.run(folder, options.swaps, options.seed)
    yield f"Right answers during {options.swaps} swaps, with {dict(result.faults)}", result.right, "", True
    yield "503s while the only worker was dead and its files were gone or damaged", result.excused, "", True
    yield "Wrong answers, 500s and lost requests", result.wrong[:3] or 0, "0", not result.wrong
    yield (
        "Growth of memory after the first tenth, MiB",
        f"{result.growth_mib:.0f}",
        "at most 20",
        result.growth_mib <= 20,
    )


def main() -> int:
    parts = {"cost": _cost, "overload": _overload, "memory": _memory, "swaps": _swaps}
    parser = argparse.ArgumentParser("python -m benchmarks.chaos")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    parser.add_argument("--swaps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {unknown.pop()}")
    missed = False
    print("| What | Measured | Goal |\n|---|---|---|")
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            for what, value, goal, met in parts[name](Path(scratch), options):
                print(f"| {what} | {value} | {goal and goal + (': met' if met else ': missed')} |", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
