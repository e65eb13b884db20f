"""The capture folder: a dataset for each model, within one limit."""

import errno
import math
import os
import shutil
from pathlib import Path

from app.capture.dataset import CapturedImages, Record, is_home
from model.errors import UserError
from model.files import require_writable
from model.store.versions import check_name

MAX_IMAGES = 10_000  # their records are in memory
_SPARE_BYTES = 100 << 20  # of the disk, left for the store and the logs


class CaptureFolder:
    def __init__(self, root: Path, limit_bytes: int) -> None:
        self.root, self._limit = root, limit_bytes
        self._datasets: dict[str, CapturedImages] = {}
        try:
            require_writable(root, "the capture folder", "--capture-dir")
            root.mkdir(parents=True, exist_ok=True)
        except (UserError, OSError) as error:  # a full disk must not keep the service from starting
            if getattr(error.__cause__ or error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                raise

    def dataset(self, model: str) -> CapturedImages:
        return self._datasets.setdefault(model, CapturedImages(self.root / check_name(model)))

    def refresh(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        for name in os.listdir(self.root):
            if is_home(self.root / name):
                self._datasets.setdefault(name, CapturedImages(self.root / name))
        for dataset in self._datasets.values():
            dataset.refresh()

    def add(self, model: str, files: dict[str, bytes], record: Record) -> bool:
        """False if all that it could replace is worth more."""
        dataset = self.dataset(model)
        if shutil.disk_usage(self.root).free < record.size + _SPARE_BYTES:
            raise OSError(errno.ENOSPC, f"Less than {_SPARE_BYTES >> 20} MiB of the disk would be left")
        victims, fits = self._plan(dataset, record)
        if fits:
            for owner, stem in victims:
                owner.remove(stem)
            dataset.add(files, record)
        return fits

    def trim(self) -> None:
        """For a limit that is lower than at the last start."""
        for owner, stem in self._plan(None, None)[0]:
            owner.remove(stem)

    def _plan(self, target: CapturedImages | None, new: Record | None) -> tuple[list[tuple[CapturedImages, str]], bool]:
        """What to delete, and whether that is enough. The largest dataset gives way, so a busy model ousts no other."""
        sizes = {each: sum(record.size for record in each.records.values()) for each in self._datasets.values()}
        count = sum(len(each.records) for each in sizes)
        if target and new:
            sizes[target] += new.size
            count += 1
        victims: list[tuple[CapturedImages, str]] = []
        queues: dict[CapturedImages, list[str]] = {}
        while sum(sizes.values()) > self._limit or count > MAX_IMAGES:
            queues = queues or {each: _deletable(each) for each in sizes}
            owner = max((each for each in sizes if queues[each] or each is target), key=sizes.__getitem__, default=None)
            if not owner or not queues[owner]:
                return victims, False
            stem = queues[owner].pop()
            if owner.records[stem].priority > (new.priority if new and owner is target else math.inf):
                return victims, False
            if owner.is_untouched(stem):
                victims.append((owner, stem))
                sizes[owner] -= owner.records[stem].size
                count -= 1
            else:
                owner.mark_reviewed(stem)
        return victims, True


def _deletable(dataset: CapturedImages) -> list[str]:
    """The first to go is last."""
    return sorted(dataset.records.keys() - dataset.reviewed, key=lambda stem: -dataset.records[stem].priority)
