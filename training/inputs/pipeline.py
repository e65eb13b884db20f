"""The input pipeline: batches are loaded in parallel and prefetched to each device."""

import math
import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from model.errors import UserError
from training.inputs.batches import BatchOrder
from training.inputs.examples import PADDING, Example


class Batch(NamedTuple):
    """One replica's share of a global batch."""

    inputs: tuple[tf.Tensor, ...]  # uint8 images [B, H, W, 3], or each cached map's codes and affine in turn
    image_sizes: tf.Tensor  # [B, 2]
    boxes: tf.Tensor  # [B, G, 4]
    labels: tf.Tensor  # [B, G]
    shares: tf.Tensor  # [B], of the global batch's loss; zero for a filler image
    rows: tf.Tensor  # [B], positions in the global batch


def decode(codes: tf.Tensor, affine: tf.Tensor) -> tf.Tensor:
    """A batch of cached maps, [B, H, W, C] and [B, 2, C], in float32."""
    return tf.cast(codes, tf.float32) * affine[:, 0, None, None] + affine[:, 1, None, None]


class InputStalledError(UserError):
    pass


@dataclass(frozen=True)
class Source:
    """How an example becomes network input: its pixels, or its cached maps."""

    load: Callable[[Example], list[np.ndarray]]
    dtypes: list[tf.DType]


def assemble(examples: Sequence[Example], rows: Sequence[int], source: Source, most_boxes: int) -> list[np.ndarray]:
    """The fields of a `Batch`, flat. Rows past the global batch's end are fillers, so that no shard is ever short."""
    kept = [row if row < len(examples) else 0 for row in rows]
    loaded = {row: source.load(examples[row]) for row in set(kept)}
    boxes = np.zeros((len(rows), most_boxes, 4), np.float32)
    labels = np.full((len(rows), most_boxes), PADDING, np.int32)
    for position, row in enumerate(kept):
        own_boxes, own_labels = examples[row].targets()
        boxes[position, : len(own_boxes)], labels[position, : len(own_labels)] = own_boxes, own_labels
    return [
        *(np.stack(parts) for parts in zip(*(loaded[row] for row in kept), strict=True)),
        np.array([examples[row].view.size for row in kept], np.int32),
        boxes,
        labels,
        np.array([(row < len(examples)) / len(examples) for row in rows], np.float32),
        np.array(kept, np.int32),
    ]


class Pipeline:
    """Yields the batches of `steps`, and raises if one fails to load or takes longer than `patience` seconds."""

    def __init__(
        self,
        order: BatchOrder,
        source: Source,
        steps: range,
        batch_size: int,
        strategy: tf.distribute.Strategy,
        patience: float,
    ) -> None:
        self._order, self._source, self._steps, self._patience = order, source, steps, patience
        self._per_replica = math.ceil(batch_size / strategy.num_replicas_in_sync)
        self._most_boxes = max(1, *(len(example.targets()[1]) for example in order.examples))
        self._failure: Exception | None = None
        self._wanted = threading.Semaphore(1)
        self._closed = False
        self._ready: queue.Queue[Batch | Exception] = queue.Queue()
        self._iterator = iter(strategy.distribute_datasets_from_function(self._dataset))
        # TensorFlow's iterator cannot time out, so a thread waits on it and the step waits on the thread.
        self._thread = threading.Thread(target=self._fetch, daemon=True)
        self._thread.start()

    def next(self) -> Batch:
        try:
            batch = self._ready.get(timeout=self._patience)
        except queue.Empty:
            raise InputStalledError(
                f"The input is stuck: no batch has arrived for {self._patience:g} seconds. "
                "Check the disk or mount that holds the data and the cache, or raise --input-timeout."
            ) from None
        if isinstance(batch, Exception):
            raise self._failure or UserError(f"The input ended before the run did ({type(batch).__name__}).")
        self._wanted.release()
        return batch

    def close(self) -> None:
        self._closed = True
        self._wanted.release()
        self._thread.join(self._patience)
        del self._iterator

    def _fetch(self) -> None:
        while self._wanted.acquire() and not self._closed:
            try:
                self._ready.put(next(self._iterator))
            except Exception as error:
                self._ready.put(error)
                return

    def _dataset(self, context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = context.num_replicas_in_sync // context.num_input_pipelines
        dtypes = [*self._source.dtypes, tf.int32, tf.float32, tf.int32, tf.float32, tf.int32]

        def load(position: np.int64) -> list[np.ndarray]:
            step, replica = divmod(int(position), local)
            first = (context.input_pipeline_id * local + replica) * self._per_replica
            try:
                return assemble(
                    self._order[step], range(first, first + self._per_replica), self._source, self._most_boxes
                )
            except Exception as error:  # TensorFlow would pass on only its text
                self._failure = error
                raise

        @tf.autograph.experimental.do_not_convert
        def to_batch(position: tf.Tensor) -> Batch:
            fields = tf.numpy_function(load, [position], dtypes)
            return Batch(tuple(fields[:-5]), *fields[-5:])

        positions = tf.data.Dataset.range(self._steps.start * local, self._steps.stop * local)
        return positions.map(to_batch, num_parallel_calls=min(2 * local + 2, 16)).prefetch(2 * local)
