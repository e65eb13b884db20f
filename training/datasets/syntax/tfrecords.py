"""TFRecord files of `tf.train.Example`s, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

_LARGEST_RECORD = 2**28
# The wire format of example.proto, in a pool of its own: TensorFlow registers these messages too.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "floats" number: 2 type_name: "Floats" } field { name: "integers" number: 3 type_name: "Integers" } }
message_type { name: "Named" field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "named" number: 1 label: LABEL_REPEATED type_name: "Named" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
Example: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Example"))


def examples(path: Path) -> Iterator[dict[str, list[Any]]]:
    try:
        for record in _records(path):
            yield {
                named.key.lower(): [*feature.bytes.value, *feature.floats.value, *feature.integers.value]
                for named in Example.FromString(record).features.named
                for feature in [named.feature]
            }
    except (message.DecodeError, EOFError, zlib.error) as error:
        raise ValueError(f"is damaged ({error})") from error


def _records(path: Path) -> Iterator[bytes]:
    """Each is its length, the length's checksum, its data and the data's checksum."""
    with path.open("rb") as file:
        start = file.read(12)
    compressed = start.startswith(b"\x1f\x8b") and start[8:] != _checksum(start[:8])
    with (gzip.open if compressed else open)(path, "rb") as stream:
        while head := stream.read(12):
            if head[8:] != _checksum(head[:8]) or (length := int.from_bytes(head[:8], "little")) > _LARGEST_RECORD:
                raise ValueError("is damaged, or is no TFRecord file: a record's length is wrong")
            record = stream.read(length)
            if stream.read(4) != _checksum(record):
                raise ValueError("is truncated or damaged: a record's checksum is wrong")
            yield record


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
