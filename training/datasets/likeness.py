"""Finding the same picture in two sets, also after it was resized or re-encoded."""

from collections.abc import Iterator, Sequence

import imagehash
import numpy as np
from PIL import Image

SIDE = 64  # pixels that a signature needs

_HASH_BYTES = 8
_MAX_BITS_APART = 12
_MAX_LEVELS_APART, _MEAN_LEVELS_APART = 24, 4  # of 255, over the cells of the thumbnail
_ORDERS = 48


def signature(picture: Image.Image) -> bytes:
    """A perceptual hash, which finds candidates, and an 8x8 thumbnail, which confirms them."""
    small = picture.resize((32, 32), Image.Resampling.BILINEAR)
    return np.packbits(imagehash.phash(small).hash).tobytes() + small.reduce(4).tobytes()


def twins(first: Sequence[bytes], second: Sequence[bytes]) -> dict[int, int]:
    """For each picture of `second` that is also in `first`, its position there."""
    ours, theirs = (np.frombuffer(b"".join(s), np.uint8).reshape(len(s), -1) for s in (first, second))
    found: dict[int, int] = {}
    hashes = [np.ascontiguousarray(s[:, :_HASH_BYTES]) for s in (ours, theirs)]
    for nearest in _neighbours(*hashes):
        close = np.flatnonzero(np.bitwise_count(hashes[0][nearest] ^ hashes[1]).sum(1) <= _MAX_BITS_APART)
        a, b = (s[:, _HASH_BYTES:].astype(np.int16) for s in (ours[nearest[close]], theirs[close]))
        varied = np.ptp(b.reshape(-1, 64, 3), axis=1).max(1) > 2 * _MEAN_LEVELS_APART  # all blank pictures look alike
        gaps = np.abs(a - b)
        same = close[varied & (gaps.max(1) <= _MAX_LEVELS_APART) & (gaps.mean(1) <= _MEAN_LEVELS_APART)]
        found = dict(zip(same.tolist(), nearest[same].tolist(), strict=True)) | found
    return found


def _neighbours(ours: np.ndarray, theirs: np.ndarray) -> Iterator[np.ndarray]:
    """For hashes [N, 8] and [M, 8], candidates [M] among the N, without comparing all with all.

    Hashes that differ in few bits sort side by side under most orders of their bits (Charikar, 2002).
    """
    random = np.random.default_rng(0)
    bits = [np.unpackbits(hashes, axis=1) for hashes in (ours, theirs)]
    for _ in range(_ORDERS):
        order = random.permutation(8 * _HASH_BYTES)
        keys, wanted = (np.packbits(b.take(order, axis=1)).view(">u8").astype(np.uint64) for b in bits)
        ranking = np.argsort(keys)
        positions = np.searchsorted(keys[ranking], wanted)
        yield from (ranking[(positions + step).clip(0, len(keys) - 1)] for step in (-1, 0))
