"""A user at the labelling page, who knows the published labels and sends what the page would."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import numpy as np

from model import children
from rcnn_serve.label import shapes
from training.curation.edits import edits
from training.datasets.records import Dataset, Sample

_POLL_SECONDS = 0.6  # as the page does
_PATIENCE = 2 / 3  # of a photo's time: suggestions that come later are not used


class Pace(NamedTuple):
    photos: int
    seconds: float  # for each
    until_idle: bool  # instead of `seconds`, as long as the learner works: for a machine that is busy with other things


class Page:
    def __init__(self, address: str, pid: int) -> None:
        url, token = address.split("#")
        self._http = httpx2.Client(base_url=f"{url}api", headers={"Authorization": f"Bearer {token}"}, timeout=120)
        self._pid, self._pictures = pid, set[str]()

    def call(self, method: str, path: str, **body: Any) -> Any:
        return self._http.request(method, path, json=body or None).raise_for_status().json()

    def fetch_picture(self, photo_id: str | None) -> None:
        if photo_id and photo_id not in self._pictures:
            self._pictures.add(photo_id)
            self._http.get(f"/photos/{photo_id}/picture").raise_for_status()

    def open(self, photo_id: str) -> Any:
        self.fetch_picture(photo_id)
        return self.call("POST", f"/photos/{photo_id}/open")

    def usage(self) -> tuple[float, float]:
        """The sum of its processes' peaks in GB, and their processor seconds."""
        listed = subprocess.run(["pgrep", "-P", str(self._pid)], capture_output=True, text=True, check=False)
        folders = [Path("/proc", pid) for pid in (str(self._pid), *listed.stdout.split())]
        peaks = [re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[0] for folder in folders]
        ticks = [each for folder in folders for each in (folder / "stat").read_text().rpartition(")")[2].split()[11:13]]
        return sum(map(int, peaks)) * 1024 / 1e9, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def _started(folder: Path, classes: list[str]) -> Iterator[Page]:
    command = children.command("rcnn_serve.label", folder, "--no-browser", f"--classes={','.join(classes)}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield Page(next(line.split()[-1] for line in process.stdout if "http://" in line), process.pid)
        finally:
            process.terminate()


def play(dataset: Dataset, samples: list[Sample], folder: Path, pace: Pace) -> dict[str, Any]:
    """The user starts on the first photo as soon as the page answers."""
    truth = {Path(sample.name).name: sample for sample in samples}
    folder.mkdir(parents=True)
    for name, sample in truth.items():
        shutil.copy(dataset.root / sample.name, folder / name)
    rows, waits, first_lesson, confirmed = list[dict[str, Any]](), [], None, 0.0
    with _started(folder, dataset.classes) as page:
        photo = page.open(page.call("GET", "/photos/first")["id"])
        while photo and len(rows) < pace.photos:
            opened, offered, state = time.monotonic(), photo["suggestions"], None
            while not state or (_is_working(state) if pace.until_idle else time.monotonic() < opened + pace.seconds):
                time.sleep(_POLL_SECONDS)
                state = page.call("GET", f"/state?photo={photo['id']}")
                page.fetch_picture(state["outlook"]["next"])
                if pace.until_idle or time.monotonic() < opened + _PATIENCE * pace.seconds:
                    offered = offered or state["outlook"]["suggestions"]
                if first_lesson is None and state["learner"]["learnt"] and state["outlook"]["suggestions"]:
                    first_lesson = time.monotonic() - confirmed

            right = shapes.of_sample(truth[photo["name"]], dataset.classes)
            needed = edits(shapes.boxes_of(offered or []), shapes.boxes_of(right))
            rows.append({"name": photo["name"], "boxes": len(right), "actions": needed.actions, **needed._asdict()})
            pressed = time.monotonic()
            confirmed = confirmed or (pressed if right else 0.0)
            body = {"shapes": right, "revision": photo["revision"], "confirm": True, "offered": offered or []}
            following = page.call("PUT", f"/photos/{photo['id']}", **body)["next"]
            photo = shown = following and page.open(following)
            while shown and shown["suggestions"] is None:
                time.sleep(0.02)
                shown = page.call("GET", f"/state?photo={following}")["outlook"]
            waits.append(time.monotonic() - pressed)
        gigabytes, processor_seconds = page.usage()
    return {
        "share": sum(row["actions"] for row in rows) / sum(row["boxes"] for row in rows),
        "first suggestions, s": first_lesson,
        "Enter p95, s": float(np.percentile(waits, 95)),
        "GB": gigabytes,
        "processor s a photo": processor_seconds / len(rows),
        "photos": rows,
    }


def _is_working(state: dict[str, Any]) -> bool:
    if state["learner"]["state"] == "stopped":
        raise RuntimeError(state["learner"]["problem"])
    return bool(state["learner"]["state"] != "ready")
