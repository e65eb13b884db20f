"""`python -m benchmarks.tracking`: counts on OpenCV's vtest.avi, several cameras, still scenes, crowds, and costs."""

import argparse
import bisect
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from PIL import Image

from benchmarks import footage
from benchmarks.timing import interleaved
from model import runtime
from model.config import Shape
from model.imaging.detections import Detections
from model.inference.backend import Backend
from model.inference.filtering import Filter
from model.inference.loading import Loaded, load
from model.store.locate import locate
from model.store.manifest import Manifest
from rcnn_serve import Prediction, Predictor
from rcnn_serve.predict import sources
from rcnn_serve.predict.results import results
from rcnn_serve.video.following import Follower
from rcnn_serve.video.frame import Frame
from rcnn_serve.video.regions import LinesAndZones

VTEST = "/usr/share/doc/opencv-doc/examples/data/vtest.avi"  # on Debian
LINES = {"west": (200, 0, 200, 576), "middle": (384, 0, 384, 576), "road": (520, 190, 767, 290)}
ZONES = {"lawn": (0, 250, 330, 370, 640, 576, 0, 576)}
# People in and out, model-labelled: a model looked at the frames around each crossing, and at each line over time.
_CROSSED = {"west": (8, 12), "middle": (14, 18), "road": (5, 4)}
_PICTURED = 735  # a frame
_FLAGS = [word for name, points in LINES.items() for word in ("--line", f"{name}={','.join(map(str, points))}")]
_CAMERAS, _CAMERA_RATE = 4, 15
_WARM_UP = 24  # frames


class _Run(NamedTuple):
    lines: list[dict[str, Any]]
    printed: list[float]  # when each was
    mebibytes: float  # at the peak

    @property
    def rate(self) -> float:
        return (len(self.lines) - 1 - _WARM_UP) / (self.printed[-1] - self.printed[_WARM_UP])


def _predict(model: str, *words: object) -> _Run:
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "rcnn_serve.predict", "--model", model, "--quiet", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        timed = [(line, time.time()) for line in process.stdout]
        errors, (_, status, usage) = process.stderr.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return _Run([json.loads(line) for line, _ in timed], [when for _, when in timed], usage.ru_maxrss / 1024)


def cases(model: str, folder: Path) -> None:
    """Clips whose right counts are in the folder's expected.json."""
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        if "boxes" in case:  # a photo
            continue
        lines = _predict(model, *(folder / file for file in case["files"]), *case["flags"].split()).lines
        totals = lines[-1].get("lines", {})
        found = {
            "crossings": {line: [sum(ways[way].values()) for way in ("in", "out")] for line, ways in totals.items()},
            "tracks": len({box["track"] for line in lines for box in line["detections"]}),
        }
        wrong = [f"{key} {value}, not {case[key]}" for key, value in found.items() if case.get(key, value) != value]
        changes = sum(a.get("zones") != b.get("zones") for a, b in itertools.pairwise(lines))
        wrong += [f"{changes} changes in zones"] * (changes > case.get("zone_changes_at_most", changes))
        print(f"{name}: {'; '.join(wrong) or 'right'}", flush=True)


def cameras(model: str, video: str, folder: Path, frames: int) -> None:
    """The same busy clip as one file, and from several RTSP cameras that together send more than the model takes."""
    if not (clip := folder / f"busy-{frames}.mp4").exists():
        footage.write(clip, footage.read(video, 0, frames), _CAMERA_RATE)
    alone = _predict(model, clip, *_FLAGS)
    with footage.cameras(clip, _CAMERAS, _CAMERA_RATE) as sent:
        single = _predict(model, min(sent), *_FLAGS, "--frames", 3 * _CAMERA_RATE)
        live = _predict(model, *sent, *_FLAGS, "--frames", frames // _CAMERAS)
    delays: list[float] = []
    firsts: dict[str, int] = {}
    for line, printed in zip(live.lines, live.printed, strict=True):
        # A camera's first frame is taken to be the last that was sent before it arrived. The rest go by their numbers.
        times, arrived = sent[line["name"]], datetime.fromisoformat(line["clock"]).timestamp()
        first = firsts.setdefault(line["name"], bisect.bisect(times, arrived) - 1)
        delays.append(printed - times[first + line["frame"]])
    extra = (live.mebibytes - single.mebibytes) / (_CAMERAS - 1)
    share = live.rate / alone.rate
    print(f"Frames a second. One file: {alone.rate:.1f}. {_CAMERAS} cameras: {live.rate:.1f}, or {share:.2f} of that")
    print(f"MiB. One file: {alone.mebibytes:.0f}. One camera: {single.mebibytes:.0f}. Each further one: {extra:.0f}")
    print(f"From sending to printing: {statistics.median(delays):.2f} s at the median, {max(delays):.2f} s at most")


def still(model: str, video: str, folder: Path, frames: int) -> None:
    if not (clip := folder / f"still-{frames}.mp4").exists():
        footage.write(clip, footage.mostly_still(video, frames, noise=6), 10)
    every, skipping = (_predict(model, clip, *_FLAGS, flag) for flag in ("--no-skip-still", "--skip-still"))
    print(f"Every frame: {every.rate:.1f} a second, {every.lines[-1]['lines']}")
    print(f"Changed frames: {skipping.rate:.1f} a second, {skipping.lines[-1]['lines']}")
    print(f"{skipping.rate / every.rate:.1f} times the rate")


def crowd(manifest: Manifest, rounds: int) -> None:
    """Tracking and counting alone, on boxes that wander about one frame."""
    size, random = (1920, 1080), np.random.default_rng(0)
    scene = Image.fromarray(random.integers(0, 255, (54, 96, 3), np.uint8)).resize(size)
    regions = LinesAndZones.of(LINES, ZONES)

    def milliseconds(count: int, steps: int = 20) -> float:
        follower, seconds = Follower(manifest, Filter(), regions, size, print), 0.0
        places, speeds = random.uniform(60, np.subtract(size, 100), (count, 2)), random.normal(0, 1.5, (count, 2))
        for number in range(steps):
            corners = places + number * speeds + random.normal(0, 0.5, (count, 2))
            boxes = np.hstack([corners, np.add(corners, (16, 36))], dtype=np.float32)
            found = Detections(boxes, np.full(count, 0.9, np.float32), np.zeros(count, int))
            frame = Frame("crowd", scene, "crowd", number, number / 10, Fraction(10))
            result, began = Prediction.of(frame, *size, found, manifest.classes), time.process_time()
            follower.follow(frame, result)
            seconds += time.process_time() - began
        return 1000 * seconds / steps

    few, many = interleaved(rounds, partial(milliseconds, 100), partial(milliseconds, 1000))
    print(f"Milliseconds of processor time a frame. 100 objects: {few}. 1,000: {many}.")
    print(f"{many.median / few.median:.1f} times as long")


def counts(predictor: Predictor, video: str) -> None:
    people: set[int] = set()
    for result in predictor.stream(video, lines=LINES):
        people.update(np.asarray(result["person"].tracks).tolist())
    print("| Line | Counted in | Counted out | Crossed in | Crossed out |\n|---|---|---|---|---|")
    for name, ways in result.lines.items():
        cells = name, *(ways[way].get("person", 0) for way in ("in", "out")), *_CROSSED[name]
        print(f"| {' | '.join(map(str, cells))} |")
    print(f"Tracks of people: {len(people)}")


def picture(predictor: Predictor, video: str, path: Path) -> None:
    stream = predictor.stream(video, labels="person", lines={"west": LINES["west"]})
    next(itertools.islice(stream, _PICTURED, None)).draw().save(path, quality=80, optimize=True)


def _stream(loaded: Loaded, manifest: Manifest, video: str, tracks: bool) -> Iterator[Prediction]:
    """As `predict` makes its lines."""
    regions = LinesAndZones.of(LINES, ZONES) if tracks else None
    source = sources.named([video], sources.Pace.of(1, None, tracks, tracks), print, print)
    for _, result in results(loaded, manifest, source, Filter(), regions):
        assert isinstance(result, Prediction)
        result.to_dict()
        yield result


def cost(loaded: Loaded, manifest: Manifest, video: str, frames: int, rounds: int) -> None:
    """The model's time varies by more than tracking takes, so both are also timed on the model's recorded answers."""
    answers: list[list[Detections]] = []

    def record(pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        answers.append(loaded.backend(pixels, sizes))
        return answers[-1]

    def milliseconds(tracks: bool, replays: bool) -> float:
        recorded = iter(answers.copy())
        used = replace(loaded, backend=cast(Backend, lambda *_: next(recorded))) if replays else loaded
        clock = time.process_time if replays else time.perf_counter
        began = clock()
        done = sum(1 for _ in itertools.islice(_stream(used, manifest, video, tracks), frames))
        return 1000 * (clock() - began) / done

    list(itertools.islice(_stream(replace(loaded, backend=cast(Backend, record)), manifest, video, True), frames))
    kinds = [(False, False), (True, False), (False, True), (True, True)]
    plain, tracked, bare, followed = interleaved(rounds, *(partial(milliseconds, *kind) for kind in kinds))
    print(f"{loaded.name}, {loaded.precision}, {frames} frames. Milliseconds a frame, as the median and the range.")
    print(f"Detecting: {plain}\nWith three lines and a zone: {tracked}")
    print(f"The same two on recorded detections, in processor time: {bare}, and {followed}")
    extra = followed.median - bare.median
    print(f"Tracking and counting: {extra:.2f} ms, or {extra / (plain.median + extra):.1%} of the frame rate")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tracking")
    add = parser.add_argument
    add("part", choices=["counts", "cases", "cameras", "still", "crowd", "cost", "picture"])
    add("video", nargs="?", default=VTEST, help="vtest.avi or, for `cases`, a folder. `cameras` also needs MediaMTX")
    add("--model", metavar="STORE|VERSION_DIR", default="default")
    add("--frames", type=int, default=600, metavar="N", help="for `cameras`, `still`, and each round of `cost`")
    add("--rounds", type=int, default=5, metavar="N")
    add("--clips", type=Path, metavar="DIR", help="where to keep the clips that `cameras` and `still` make")
    add("--out", type=Path, default=Path("docs/counting.jpg"), metavar="FILE", help="for `picture`")
    arguments = parser.parse_args()
    model, video = arguments.model, arguments.video
    runtime.prepare()
    if arguments.part == "counts":
        counts(Predictor(model), video)
    elif arguments.part == "cases":
        cases(model, Path(video))
    elif arguments.part == "picture":
        picture(Predictor(model), video, arguments.out)
    elif arguments.part == "crowd":
        crowd(locate(model)[1], arguments.rounds)
    elif arguments.part == "cost":
        folder, manifest = locate(model)
        cost(load(folder, manifest), manifest, video, arguments.frames, arguments.rounds)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            part = cameras if arguments.part == "cameras" else still
            part(model, video, (arguments.clips or Path(scratch)).absolute(), arguments.frames)


if __name__ == "__main__":
    main()
