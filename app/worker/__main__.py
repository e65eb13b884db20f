"""Load one version, warm it, prove it, then answer batches until the service goes away."""

import socket
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from app.worker.children import follow_parent
from app.worker.protocol import PREFIX, Message
from model import runtime
from model.inference.backend import Backend
from model.inference.loading import load
from model.store.manifest import BadVersionError, read_manifest

_DEFAULT_BATCH = {"cpu": 2, "gpu": 8}
_PAUSE_SECONDS = 1


def _load(folder: Path, wanted: str, max_batch: int, beside_another: bool) -> tuple[Backend, dict[str, Any]]:
    manifest = read_manifest(folder)
    loaded = load(folder, manifest, device=wanted)  # type: ignore[arg-type]
    detector, gpu = loaded.backend, loaded.gpu
    max_batch = max_batch or _DEFAULT_BATCH["gpu" if gpu else "cpu"]
    # Each inference here takes cores from the version that is serving. Its queue drains in the pauses.
    pause = _PAUSE_SECONDS if beside_another and not gpu else 0
    # XLA compiles for each padded batch size. A CPU only has to see each shape.
    counts = [1 << power for power in range((max_batch - 1).bit_length() + 1)] if gpu else [1]
    seconds = 0.0
    for shape in manifest.input_shapes:
        for count in counts:
            time.sleep(pause)
            began = time.monotonic()
            detector(np.zeros((count, *shape, 3), np.uint8), [shape] * count)
            seconds = (time.monotonic() - began) / count
    return detector, {
        "device": f"GPU ({gpu}, XLA)" if gpu else "CPU",
        "max_batch": max_batch,
        "seconds_per_image": seconds,
    }


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return "It ran out of memory."
    return str(error).strip()[:500] or type(error).__name__


def main(descriptor: int, folder: Path, wanted: str, max_batch: int, beside_another: bool) -> None:
    runtime.prepare()
    follow_parent()
    sys.modules["keras"] = None  # type: ignore[assignment]  # TensorFlow would import it, and a SavedModel needs none
    channel = socket.socket(fileno=descriptor)
    try:
        detector, facts = _load(folder, wanted, max_batch, beside_another)
    except Exception as error:
        failure = {"error": _describe(error), "permanent": isinstance(error, BadVersionError)}
        channel.sendall(Message(failure, []).pack())
        return
    channel.sendall(Message(facts, []).pack())

    incoming = channel.makefile("rb")
    while prefix := incoming.read(PREFIX.size):
        request = Message.unpack(*(incoming.read(length) for length in PREFIX.unpack(prefix)))
        try:
            results = detector(np.stack(request.arrays), request.fields["sizes"])
            reply = Message({}, [column for found in results for column in found])
        except Exception as error:
            reply = Message({"error": _describe(error)}, [])
        channel.sendall(reply.pack())


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), sys.argv[5] == "True")
