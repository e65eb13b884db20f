"""`python -m benchmarks.labelling DATA WORK`: a Markdown table for each part. The same command resumes.

DATA holds `bccd`, `domains` and `outlines/nuclei`. Each measurement starts with an empty feature cache.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import domains
from benchmarks.labelling import planting, user
from model import children, runtime
from model.files import write_atomically
from model.store.locate import locate
from training.datasets.load import load

Row = dict[str, Any]

_PLACES = {"bccd": "bccd", "nuclei": "outlines/nuclei"}  # the others are in `domains`
_PARTS = {
    "actions": ("bccd", "cards", "boards", "nuclei", "thermal"),
    "pick": ("cards", "boards", "thermal", "turbine"),
    "audit": ("bccd", "cards", "boards", "thermal"),
}
_PICKED = 20


@contextlib.contextmanager
def _empty_cache(folder: Path) -> Iterator[None]:
    """But for the default model, which is built once."""
    locate("default")
    (own := folder / "cache/rcnn-serve").mkdir(parents=True)
    for entry in runtime.cache_folder().iterdir():
        if entry.name not in ("features", "learners", "doubts"):
            (own / entry.name).symlink_to(entry)
    hub = os.environ.get("HF_HOME", str(runtime.cache_folder().with_name("huggingface")))
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(own.parent), HF_HOME=hub):
        yield
    shutil.rmtree(own.parent)


def _once(folder: Path, measure: Callable[[Path], Row]) -> Row:
    if not (record := folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        with _empty_cache(folder):
            write_atomically(record, json.dumps(measure(folder / "photos")).encode())
    return dict(json.loads(record.read_text()))


def _actions(data: Path, work: Path, arguments: argparse.Namespace) -> Row:
    dataset, pace = load(data), user.Pace(arguments.photos, arguments.seconds, arguments.until_idle)
    folder = work / f"{pace.photos}-{'idle' if pace.until_idle else pace.seconds}"
    return _once(folder, lambda photos: user.play(dataset, dataset.splits[arguments.split], photos, pace))


def _pick(data: Path, work: Path, arguments: argparse.Namespace) -> Row:
    def choose(_: Path) -> Row:
        command = children.command("rcnn_serve.pick", data / "train", f"--count={_PICKED}")
        return {
            "photos": [os.path.relpath(line, data) for line in subprocess.check_output(command, text=True).splitlines()]
        }

    picked, names = _once(work / "choice", choose)["photos"], [sample.name for sample in load(data).splits["train"]]
    scores: dict[str, list[float]] = {"picked": [], "by chance": []}
    for draw in range(arguments.draws):
        drawn = np.random.default_rng(draw).permutation(names)[:_PICKED].tolist()
        for way, photos in (("picked", picked), ("by chance", drawn)):
            case, folder = domains.Case(data.name, data, photos), work / f"{way.split()[-1]}-{draw}"
            domains.train(case, folder, [f"--seed={draw}"])
            scores[way].append(domains.score(data, folder, "test")[1])
    row = {way: statistics.mean(each) for way, each in scores.items()}
    return row | {"gain": row["picked"] - row["by chance"]}


def _audit(data: Path, work: Path, arguments: argparse.Namespace) -> Row:
    dataset = load(data)
    row = _once(work / "audit", lambda photos: planting.audit(dataset, dataset.splits[arguments.split], photos))
    if not arguments.no_run:
        run = domains.train(domains.Case(data.name, work / "audit/photos"), work / "run", [])
        row |= {"run, s": run.seconds, "times a run": row["audit, s"] / run.seconds}
    return row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.labelling", description="Measure label, pick and audit.")
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="holds bccd, domains and outlines")
    add("work", type=Path, metavar="WORK", help="for the results; the same command resumes")
    add("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    add("--only", nargs="+", metavar="NAME", help="such as bccd or cards")
    add("--split", default="train", help="to label or audit; choose among variants on another (default: train)")
    add("--photos", type=int, default=40, metavar="N", help="that the user labels (default: 40)")
    add("--seconds", type=float, default=15, metavar="X", help="for each (default: 15)")
    add("--until-idle", action="store_true", help="give the learner the time that it takes, on a busy machine")
    add("--draws", type=int, default=3, metavar="N", help="of twenty photos (default: 3)")
    add("--no-run", action="store_true", help="do not time a run beside each audit")
    arguments = parser.parse_args()
    for part in arguments.parts:
        measure, rows = {"actions": _actions, "pick": _pick, "audit": _audit}[part], list[Row]()
        for name in (name for name in _PARTS[part] if name in (arguments.only or [name])):
            data = arguments.data.resolve() / _PLACES.get(name, f"domains/{name}")
            found = measure(data, arguments.work.resolve() / f"{part}-{name}-{arguments.split}", arguments)
            rows.append({column: value for column, value in found.items() if not isinstance(value, list)})
            if len(rows) == 1:
                print(f"\n| {part} | {' | '.join(rows[0])} |\n{'|---' * (len(rows[0]) + 1)}|")
            _show(name, list(rows[-1].values()))
        if len(rows) > 1:
            columns = zip(*(row.values() for row in rows), strict=True)
            _show("Mean", [None if None in column else statistics.mean(column) for column in columns])


def _show(name: str, values: list[float | None]) -> None:
    print(f"| {name} | {' | '.join('none' if value is None else f'{value:.3g}' for value in values)} |", flush=True)


if __name__ == "__main__":
    main()
