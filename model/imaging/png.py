"""The chunks of a PNG file that matter. Pillow refuses a whole file for a fault in any of the others."""

import zlib

START = b"\x89PNG\r\n\x1a\n"
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_ORIENTING_TEXTS = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif")
_LARGEST_METADATA = 1 << 20  # Pillow's limit for a text
_MOST_CHUNKS = 200_000


def without_metadata(data: bytes) -> bytes:
    """With its pixels, and with its transparency and orientation where those are sound."""
    view, position = memoryview(data), len(START)
    spans = [[0, position]]
    seen: set[bytes] = set()
    for _ in range(_MOST_CHUNKS):
        kind, end = data[position + 4 : position + 8], position + 12 + int.from_bytes(data[position : position + 4])
        if kind in _CRITICAL or _is_needed(view[position:end], seen):
            if spans[-1][1] == position:
                spans[-1][1] = end
            else:
                spans.append([position, end])
        if kind == b"IEND" or end >= len(data) or not kind.isalpha():
            return data[: spans[0][1]] if len(spans) == 1 else b"".join(view[start:end] for start, end in spans)
        position = end
    raise OSError(f"it has over {_MOST_CHUNKS} chunks")


def _is_needed(chunk: memoryview, seen: set[bytes]) -> bool:
    kind, body = bytes(chunk[4:8]), chunk[8:-4]
    name = bytes(body[:80]).partition(b"\0")[0] if kind in (b"tEXt", b"zTXt", b"iTXt") else kind
    if name not in (b"tRNS", b"eXIf", *_ORIENTING_TEXTS) or name in seen or len(body) > _LARGEST_METADATA:
        return False
    seen.add(name)
    return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]) and _unpacks(kind, bytes(body[len(name) + 1 :]))


def _unpacks(kind: bytes, text: bytes) -> bool:
    if kind == b"zTXt":
        packed = text[1:]
    elif kind == b"iTXt" and text[:1] != b"\0":
        packed = text[2:].split(b"\0", 2)[-1]
    else:
        return True
    try:
        (stream := zlib.decompressobj()).decompress(packed, _LARGEST_METADATA)
    except zlib.error:
        return False
    return stream.eof and (kind == b"iTXt" or text[0] == 0)
