"""Which of a dataset's folders and label files are named after a split: `test2017` is, and `test_tubes` is not."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Words that say how a split is stored, and not what its photos show.
_FILLER = re.compile(
    r"(jpeg|png)?images?|imgs?|pictures|pics|photos|frames|files|labels?|labell?ed|annotations?|anns?|annos?|annots?"
    r"|xmls?|jsons?|txts?|csv|tfrecords?|records?|yolo|voc|coco|gt|data|datasets?|sets?|subset|split|obj|instances"
    r"|bbox|boxes|dev|challenge|v"
)
_JOINED = re.compile(rf"(?:{_FILLER.pattern})?(?P<split>{'|'.join(_SPLIT_WORDS)})(?:{_FILLER.pattern})?")
_NO_SUBJECT = {"val", "validation"}  # unlike a train, a test or a valid ticket


@functools.lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    """Without fillers. `PetsVal` is two words, and `valdata` is `val`."""
    words = re.findall(r"[a-z]+|[^\W\d_a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return tuple(m["split"] if (m := _JOINED.fullmatch(w)) else w for w in words if not _FILLER.fullmatch(w))


def split_named_in(*names: str) -> str | None:
    """The split in the first of `names` that holds one as a word, such as `train2017` or `test_labels`."""
    return next((_SPLIT_WORDS[word] for name in names for word in _words(name) if word in _SPLIT_WORDS), None)


def _subject(name: str) -> tuple[str, ...]:
    return tuple(word for word in _words(name) if word not in _SPLIT_WORDS)


class SplitNames:
    """A name that says more than its split counts only beside its like, as `pets_test` does beside `pets_train`."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are all the folders' and label files'."""
        self._splits: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
        self.asked: dict[str, str | None] = {}  # the answers so far
        for name in filter(split_named_in, names):
            self._splits[_subject(name)].add(split_named_in(name))

    def named(self, name: str) -> str | None:
        if name not in self.asked:
            self.asked[name] = self._split(name)
        return self.asked[name]

    def _split(self, name: str) -> str | None:
        is_val = "train" in self._splits[()] and not _NO_SUBJECT.isdisjoint(_words(name))
        return split_named_in(name) if is_val or not _subject(name) or len(self._splits[_subject(name)]) > 1 else None

    def of(self, path: str) -> str | None:
        """The split that a file's folders name, innermost first."""
        return next(filter(None, map(self.named, reversed(path.split("/")[:-1]))), None)
