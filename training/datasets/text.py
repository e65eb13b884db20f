"""Text as editors and spreadsheets save it."""

import re
import unicodedata
from pathlib import Path

from training.datasets.encodings import decode, likely_encodings

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_LARGEST = 1e15  # sums and products of such numbers stay finite
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_text(path: Path) -> str:
    data = path.read_bytes()
    return decode(data, likely_encodings(data)[0])


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def tidy(name: str) -> str:
    """One spelling for a name: macOS stores accents apart from their letters, and editors add spaces."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").replace("\0", "").split())


def number(value: object) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    text = str(value).strip().replace("\u2212", "-")
    if not _NUMBER.fullmatch(text) or abs(result := float(text.replace(",", "."))) > _LARGEST:
        raise ValueError(f"{text[:30]!r} is not a number")
    return result


def is_number(value: object) -> bool:
    return bool(_NUMBER.fullmatch(str(value).strip().replace("\u2212", "-")))


def identity(value: object) -> str:
    """Ids come as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """None where a label file leaves the size out or writes zeros."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) >= 1 else None


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def split_named_in(*names: str) -> str | None:
    """The split in the first of `names` that holds one as a word, such as `train2017` or `test_labels`."""
    for name in names:
        for word in re.findall(r"[a-z]+", name.lower()):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return None
