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


def coco_spelling(name: str) -> str:
    return _COCO_SPELLINGS.get(name, name)


def find(name: str, classes: Sequence[str]) -> int | None:
    """The index of the class with this name or, failing that, of the one with its other spelling or letter case."""
    if name in classes:
        return classes.index(name)
    alike = [index for index, other in enumerate(classes) if _plain(other) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def match(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """`find` for each name. Where `names` has several spellings of a class, only the exact one gets it."""
    found = [find(name, classes) for name in names]
    return [
        index if index is not None and (classes[index] == name or found.count(index) == 1) else None
        for name, index in zip(names, found, strict=True)
    ]


def _plain(name: str) -> str:
    return coco_spelling(name.casefold())
