"""Load one version, prove it, warm it, then answer batches until the service goes away."""

import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from app import heap
from app.worker import warm_up
from app.worker.process import follow_parent
from app.worker.protocol import PREFIX, TRYING_GPU, Message, Order, Runtime
from model import runtime
from model.failures import Failure
from model.inference import cuda, loading, masks
from model.inference.backend import Backend
from model.inference.devices import is_out_of_memory
from model.inference.failover import Failover, Loaded, describe
from model.inference.masks import MaskChoice
from model.inference.sizes import resized
from model.store.manifest import read_manifest


def _incoming(channel: socket.socket) -> Iterator[Message]:
    stream = channel.makefile("rb")
    while prefix := stream.read(PREFIX.size):
        yield Message.unpack(*(stream.read(length) for length in PREFIX.unpack(prefix)))


def _failure(error: Exception) -> Message:
    kind = type(error).__name__
    if is_out_of_memory(error):
        return Message({"failure": Failure("It ran out of memory.", MemoryError.__name__)}, [])
    return Message({"failure": Failure(str(error).strip()[:500] or kind, kind)}, [])


def _max_batch(order: Order, loaded: Loaded) -> int:
    return order.batch_sizes["gpu" if loaded.gpu else "cpu"]


def _bring_up(order: Order, load: Callable[..., Loaded], trying_gpu: Callable[[], None]) -> tuple[Loaded, float]:
    """Also returns the seconds that an image takes."""
    if order.precision != "float16":  # TensorFlow would import Keras, and a SavedModel needs none
        sys.modules["keras"] = None  # type: ignore[assignment]
    folder = Path(order.folder)
    manifest = read_manifest(folder)
    sized = resized(manifest, order.image_size)

    def on_cpu() -> Backend:
        return load(folder, manifest, order.backend, "float32", "cpu").backend

    if order.device != "cpu" and cuda.driver():
        trying_gpu()
    loaded = load(folder, manifest, order.backend, order.precision, order.device, sized.config.input)
    while True:
        heap.tidy()  # of what was tried and not chosen
        try:
            return warm_up.run(loaded, sized, _max_batch(order, loaded), order.another_is_serving, on_cpu, trying_gpu)
        except Exception as error:
            if not (spare := loaded.spare):
                raise
            cause = describe(error)
        del loaded
        loaded = spare(cause)


def main(load: Callable[..., Loaded] = loading.fastest) -> None:
    runtime.prepare()
    follow_parent()
    channel = socket.socket(fileno=int(sys.argv[1]))
    messages = _incoming(channel)

    def send(message: Message) -> None:
        channel.sendall(b"".join(message.pack()))

    try:
        order = Order(**next(messages).fields)
        loaded, seconds = _bring_up(order, load, lambda: send(Message({TRYING_GPU: True}, [])))
    except Exception as error:
        send(_failure(error))
        return
    backend, max_batch = Failover(loaded), _max_batch(order, loaded)

    def running_now() -> Runtime:
        now = backend.current
        return Runtime(now.name, now.precision, now.gpu, now.reason, max_batch, seconds)

    chosen = running_now()
    send(Message(chosen._asdict(), []))

    def answer(request: Message) -> Message:
        choices = [choice and MaskChoice(*choice) for choice in request.fields["masks"]]
        try:
            results = masks.run(backend, np.stack(request.arrays), request.fields["sizes"], choices)
        except Exception as error:
            return _failure(error)
        fields = running_now()._asdict() if loaded.spare else {}
        return Message(fields, [column for found, grids in results for column in (*found[:3], grids)])

    with ThreadPoolExecutor(chosen.batches_at_once) as running, ThreadPoolExecutor(1) as sender:
        for request in messages:
            if chosen.batches_at_once == 1:
                send(answer(request))
            else:  # in the order of the requests
                sender.submit(lambda reply: send(reply.result()), running.submit(answer, request))


if __name__ == "__main__":
    main()
