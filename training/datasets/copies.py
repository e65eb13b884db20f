"""Which samples are the same photo: the same file, or a resized or re-encoded copy."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from training.datasets import likeness
from training.datasets.records import Sample


class Twin(NamedTuple):
    sample: Sample
    original: Sample
    is_copy: bool  # otherwise they only look alike, as two frames of a video do


class Copies:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._is_copy = functools.cache(likeness.match_in_detail)

    def between(self, first: Sequence[Sample], second: Sequence[Sample]) -> Iterator[Twin]:
        """Each sample of `second` that looks like one of `first`."""
        if not (first and second):
            return
        identical = {sample.digest: sample for sample in reversed(first)}
        alike = likeness.twins(*([s.signature for s in samples] for samples in (first, second)))
        for position, sample in enumerate(second):
            if sample.digest in identical:
                yield Twin(sample, identical[sample.digest], True)
            elif position in alike:
                original = first[alike[position]]
                yield Twin(sample, original, self._is_copy(self._root / sample.name, self._root / original.name))
