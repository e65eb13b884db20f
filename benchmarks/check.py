"""`python -m benchmarks.check`: how the time and memory of `training.check` grow with the number of images."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

_FRAMES = 100  # in each video's folder, and named alike in all of them
_BOXES = "0 0.3 0.3 0.4 0.4\n1 0.7 0.6 0.3 0.5\n2 0.5 0.7 0.5 0.4\n"


def grow(root: Path, start: int, stop: int) -> None:
    """A YOLO dataset of small images that all differ, so that the labels and the search for copies weigh most."""
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b, c]\n")
    for number in range(start, stop):
        video, frame = divmod(number, _FRAMES)
        name = f"{'val' if video % 5 == 0 else 'train'}/video{video}/{frame}"
        image, labels = root / f"images/{name}.jpg", root / f"labels/{name}.txt"
        for path in (image, labels):
            path.parent.mkdir(parents=True, exist_ok=True)
        Image.frombytes("RGB", (8, 6), random.Random(number).randbytes(144)).resize((64, 48)).save(image)
        labels.write_text(_BOXES)


def measure(root: Path) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU, and peak resident MiB."""
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "training.check", "--data", root], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The check failed.")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.check")
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000], metavar="N")
    counts = sorted(parser.parse_args().images)
    print("| Images | Seconds | CPU seconds | Peak resident, MiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for before, count in zip([0, *counts], counts, strict=False):
            grow(Path(scratch), before, count)
            print(f"| {count:,} |", *(f"{figure:.0f} |" for figure in measure(Path(scratch))), flush=True)


if __name__ == "__main__":
    main()
