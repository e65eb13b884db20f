"""Which optional parts of the install are there, and how to tell the user about one that is not."""

import importlib.util

from model.errors import UserError

_TENSORFLOW = ["pooch", "tensorflow"]
_MODULES = {
    "tensorflow": _TENSORFLOW,
    "train": [
        *_TENSORFLOW,
        *("google_crc32c", "imagehash", "jinja2", "lxml", "matplotlib"),
        *("rich", "tensorboard", "yaml", "zstandard"),
    ],
    "video": ["av"],
    "track": ["av", "scipy"],
}


def has(extra: str) -> bool:
    return all(importlib.util.find_spec(module) for module in _MODULES[extra])


def needs(extra: str) -> str:
    """The rest of a sentence whose subject is what needs it, and the remedy."""
    return (
        f"needs the [{extra}] extra. In a checkout, run `pip install -c constraints.txt -e '.[{extra}]'`. "
        f"Elsewhere, install from the same source again, as rcnn-serve[{extra}]."
    )


def require(extra: str, subject: str = "This command") -> None:
    if not has(extra):
        raise UserError(f"{subject} {needs(extra)}")
