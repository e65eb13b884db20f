"""The input pipeline: threads load the next batches, and put them on their devices."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from model.errors import TemporaryError
from training.inputs.batches import BatchOrder
from training.inputs.examples import PADDING
from training.inputs.mask_targets import MaskTargets
from training.inputs.mosaics import Canvas

Load = Callable[[Canvas], list[np.ndarray]]

_STEPS_AHEAD = 4


class SoftLabels(NamedTuple):
    classes: tf.Tensor  # [B, G, K]: each box's distribution over the classes
    trust: tf.Tensor  # [B, G], in its edges
    background: tf.Tensor  # [B, K + 1]: 1, then how far an object of each class may have no box


class Truth(NamedTuple):
    boxes: tf.Tensor  # [B, G, 4]
    labels: tf.Tensor  # [B, G]: a class from 1, PADDING or IGNORED
    soft: SoftLabels | None = None
    masks: MaskTargets | tuple[()] = ()  # empty unless the mask head trains


class Batch(NamedTuple):
    """One replica's share of a global batch."""

    inputs: tuple[tf.Tensor, ...]  # as the run's `Features` load them
    image_sizes: tf.Tensor  # [B, 2]
    truth: Truth
    shares: tf.Tensor  # [B], of the global batch's loss; zero for a filler image
    rows: tf.Tensor  # [B], positions in the global batch


class Shard(NamedTuple):
    """The replicas that this process feeds."""

    strategy: tf.distribute.Strategy
    devices: Sequence[str]
    first: int = 0  # the number of the first among all replicas


def assemble(
    canvases: Sequence[Canvas], rows: Sequence[int], load: Load, most_boxes: int, unlabelled: np.ndarray
) -> Batch:
    """In NumPy arrays. Rows past the global batch's end are fillers, so that no shard is ever short."""
    kept = [row if row < len(canvases) else 0 for row in rows]
    loaded = {row: load(canvases[row]) for row in set(kept)}
    shape = len(rows), most_boxes
    boxes, classes, trust = (np.zeros((*shape, *more), np.float32) for more in ([4], [len(unlabelled)], []))
    labels, background = np.full(shape, PADDING, np.int32), np.ones((len(rows), len(unlabelled) + 1), np.float32)
    for position, row in enumerate(kept):
        *columns, missing = zip(*(piece.labels for piece in canvases[row].pieces), strict=True)
        for field, column in zip((boxes, labels, classes, trust), map(np.concatenate, columns), strict=True):
            field[position, : len(column)] = column
        background[position, 1:] = np.max([unlabelled, *missing], 0)
    return Batch(
        tuple(np.stack(parts) for parts in zip(*(loaded[row] for row in kept), strict=True)),
        np.array([canvases[row].size for row in kept], np.int32),
        Truth(boxes, labels, SoftLabels(classes, trust, background)),
        np.array([(row < len(canvases)) / len(canvases) for row in rows], np.float32),
        np.array(kept, np.int32),
    )


class Pipeline:
    """Gives the batches of `steps`, and raises if one fails to load or takes longer than `patience` seconds.

    It is no `tf.data` pipeline. Across workers, that one's iterator runs a collective for each batch, and so must not
    be read ahead of the step, nor waited for with a time limit, on a thread of its own.
    """

    def __init__(self, order: BatchOrder, load: Load, steps: range, shard: Shard, patience: float) -> None:
        self._order, self._load, self._steps, self._shard, self._patience = order, load, iter(steps), shard, patience
        self._per_replica = math.ceil(order.batch_size / shard.strategy.num_replicas_in_sync)
        self._pool = ThreadPoolExecutor(min(2 * len(shard.devices) + 2, 16))
        self._coming: deque[list[Future[Batch]]] = deque()
        self._ask_for(_STEPS_AHEAD)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def next(self) -> Batch:
        futures = self._coming.popleft()
        if wait(futures, self._patience).not_done:
            raise TemporaryError(
                f"The input is stuck: no batch has arrived for {self._patience:g} seconds. "
                "Check the disk or mount that holds the data and the cache, or raise --input-timeout."
            )
        self._ask_for(1)
        batches, shard = [future.result() for future in futures], self._shard
        batch: Batch = shard.strategy.experimental_distribute_values_from_function(
            lambda replica: batches[replica.replica_id_in_sync_group - shard.first]
        )
        return batch

    def _ask_for(self, count: int) -> None:
        for step in islice(self._steps, count):
            self._coming.append([self._pool.submit(self._batch, step, n) for n in range(len(self._shard.devices))])

    def _batch(self, step: int, replica: int) -> Batch:
        order, first = self._order, (self._shard.first + replica) * self._per_replica
        rows = range(first, first + self._per_replica)
        canvases = order.canvases(step)
        arrays = assemble(canvases, rows, self._load, order.most_boxes, order.unlabelled)
        arrays = arrays._replace(truth=arrays.truth._replace(masks=order.masks(step, canvases, arrays.rows)))
        with tf.device(self._shard.devices[replica]):
            batch: Batch = tf.nest.map_structure(tf.identity, arrays)
        return batch
