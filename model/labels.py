"""Class names that mean the same: PASCAL VOC and COCO spell six of their shared classes differently."""

from collections.abc import Sequence

_COCO_SPELLINGS = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}
_OTHER_SPELLING = _COCO_SPELLINGS | {coco: voc for voc, coco in _COCO_SPELLINGS.items()}


def coco_spelling(name: str) -> str:
    return _COCO_SPELLINGS.get(name, name)


def find(name: str, classes: Sequence[str]) -> int | None:
    """The index of the class with this name or, failing that, with its other spelling."""
    return next((classes.index(each) for each in (name, _OTHER_SPELLING.get(name)) if each in classes), None)


def match(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """`find` for each name. Where `names` has both spellings of a class, only the exact one gets it."""
    found = [find(name, classes) for name in names]
    return [
        None if index is None or (classes[index] != name and classes[index] in names) else index
        for name, index in zip(names, found, strict=True)
    ]
