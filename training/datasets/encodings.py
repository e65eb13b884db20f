"""Bytes to text. charset-normalizer names the encoding."""

import codecs
import functools
import itertools
import re

import charset_normalizer

# Windows' code pages. The library knows ninety more, which a few class names cannot tell from these.
_WESTERN = ("utf_8", "cp1252")
_EASTERN = ("utf_8", "cp1251", "gb18030", "cp932", "cp949", "big5")
_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff][@-\xff]*")
_NOT_ACCENTS = re.compile(rb"[\x80-\xff]{3}|(?<![A-Za-z])[\x80-\xff]{2}(?![A-Za-z])")
_DECLARED = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']((?!utf)[\w-]+)", re.IGNORECASE)
_AS_LIKELY = 0.1  # of the library's scores, which run from 0 to 1


def likely_encodings(data: bytes) -> tuple[str, ...]:
    """The best first. More than one means that the bytes do not tell."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ("utf_16",)
    if b"\0" in data[:2]:
        return ("utf_16_le" if data[0] else "utf_16_be",)
    # Only the words beyond ASCII are evidence: among a label file's digits and tags, they would not count.
    words = b"\n".join(dict.fromkeys(match[0] for match in itertools.islice(_WORD.finditer(data), 2000)))
    if declared := _DECLARED.match(data):
        return _ranked(words, ("utf_8", declared[1].decode()))
    return _ranked(words, _EASTERN if _NOT_ACCENTS.search(words) else _WESTERN)


@functools.lru_cache(256)
def _ranked(evidence: bytes, candidates: tuple[str, ...]) -> tuple[str, ...]:
    found = charset_normalizer.from_bytes(
        evidence, cp_isolation=list(candidates), threshold=100, preemptive_behaviour=False
    )
    best = found.best()
    if best is None or any("utf_8" in match.could_be_from_charset for match in found):
        return ("utf_8",)
    return tuple(
        match.encoding
        for match in found
        if match.chaos <= best.chaos + _AS_LIKELY and match.coherence >= best.coherence - _AS_LIKELY
    )


def decode(data: bytes, encoding: str) -> str:
    """With any line ending. A byte that has no letter becomes U+FFFD."""
    text = data.decode(encoding, "replace").lstrip("\ufeff").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
