"""The devices and processes that train together."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from pydantic import TypeAdapter
from tensorflow.python.distribute.multi_worker_util import coordination_leader
from tensorflow.python.eager.context import context

from model.errors import LostWorkerError, UserError
from training.engine.job import place_in_job, wait_for_the_others
from training.inputs.pipeline import Shard

Answer = TypeVar("Answer")

_SILENCE_SECONDS = 120  # after which a worker counts as lost
# A missed heartbeat aborts the collectives.
_NO_ANSWER = tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError


class Cluster:
    """Create it before any other TensorFlow work. The chief alone evaluates and writes."""

    def __init__(self, device: str) -> None:
        tf.get_logger().setLevel("ERROR")
        if device == "cpu":
            try:
                tf.config.set_visible_devices([], "GPU")
            except RuntimeError:
                raise UserError("This process has used its GPU already. Restart it to train on the CPU.") from None
        gpus = tf.config.get_visible_devices("GPU")
        if device == "gpu" and not gpus:
            raise UserError("--device gpu, but TensorFlow sees no GPU. Check the driver, and install the [gpu] extra.")
        self.on_gpu = bool(gpus)
        # bfloat16 has float32's range, so it needs no loss scaling. GPUs before Ampere lack it.
        self.has_bfloat16 = self.on_gpu and all(
            tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) >= (8, 0) for gpu in gpus
        )
        addresses, self.index = place_in_job()
        self.workers = len(addresses)
        if self.workers > 1:
            with self.explaining_faults():
                self.strategy = _join(self.on_gpu)
        elif len(devices := tf.config.list_logical_devices("GPU" if gpus else "CPU")) > 1:
            self.strategy = tf.distribute.MirroredStrategy(devices)
        else:
            self.strategy = tf.distribute.get_strategy()
        self._sum = tf.function(self._sum_over_replicas, autograph=False, reduce_retracing=True)

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def __str__(self) -> str:
        count = self.strategy.num_replicas_in_sync
        devices = f"{count} {'GPU' if self.on_gpu else 'CPU'}{'s' if count > 1 else ''}"
        return f"{devices} on {self.workers} workers" if self.workers > 1 else devices

    def shard(self) -> Shard:
        if self.strategy.num_replicas_in_sync == 1:
            return Shard(self.strategy, ["GPU:0" if self.on_gpu else "CPU:0"])
        devices = self.strategy.extended.worker_devices
        return Shard(self.strategy, devices, self.index * len(devices))

    @contextlib.contextmanager
    def explaining_faults(self) -> Iterator[None]:
        """Any other of TensorFlow's errors is a fault of the program, and keeps its traceback."""
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                f"Out of memory or disk space: {error.message[:300]}\nLower --batch-size or --image-size."
            ) from error
        except _NO_ANSWER as error:
            if self.workers == 1:
                raise
            cause = error.message.rpartition("aborted by: ")[2].strip()[:300]  # what comes before it is a stack trace
            raise LostWorkerError(f"Lost another worker: {cause}\nStart them all again to resume.") from error

    def anyone(self, *flags: bool) -> list[bool]:
        """For each flag, whether any worker raised it. Every worker must call this at the same point."""
        return [bool(total) for total in self._add_up(np.array(flags, np.int64))]

    def chiefs_number(self, value: float) -> float:
        """The chief's `value` on every worker, to a millionth."""
        return float(self._add_up(np.array([round(1e6 * value) * self.is_chief], np.int64))[0]) / 1e6

    def from_chief(self, content: bytes) -> bytes:
        """The chief's `content`, on every worker, so that they need no shared disk."""
        if self.workers == 1:
            return content
        length = int(self._add_up(np.array([len(content) if self.is_chief else 0], np.int64))[0])
        words = np.zeros(length // 8 + 1, np.int64)
        if self.is_chief:
            words.view(np.uint8)[:length] = np.frombuffer(content, np.uint8)
        return self._add_up(words).tobytes()[:length]

    def ask_chief(self, kind: Any, question: Callable[[], Answer]) -> Answer:
        """What the chief finds, on every worker. `kind` is its type."""
        adapter = TypeAdapter[Answer](kind)
        return adapter.validate_json(self.from_chief(adapter.dump_json(question()) if self.is_chief else b""))

    def part(self) -> None:
        """The last call that the workers share. One that left sooner could take with it what another still awaits."""
        with contextlib.suppress(tf.errors.OpError):
            self.anyone(True)

    def _add_up(self, values: np.ndarray) -> np.ndarray:
        return values if self.workers == 1 else np.asarray(self._sum(tf.constant(values)))

    def _sum_over_replicas(self, values: tf.Tensor) -> tf.Tensor:
        local = self.strategy.num_replicas_in_sync // self.workers

        @tf.autograph.experimental.do_not_convert
        def contribute() -> tf.Tensor:
            replica = tf.distribute.get_replica_context()
            is_workers_first = tf.equal(replica.replica_id_in_sync_group % local, 0)
            return replica.all_reduce("SUM", values * tf.cast(is_workers_first, tf.int64))

        return self.strategy.experimental_local_results(self.strategy.run(contribute))[0]


def _join(on_gpu: bool) -> tf.distribute.Strategy:
    wait_for_the_others()
    # By default TensorFlow ends the job when a worker is silent for ten seconds, as one on a busy machine can be.
    leader = coordination_leader(tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec())
    context().configure_coordination_service("standalone", leader, heartbeat_timeout_in_ms=1000 * _SILENCE_SECONDS)
    handler = signal.getsignal(signal.SIGTERM)
    strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=_communication(on_gpu))
    if threading.current_thread() is threading.main_thread():  # TensorFlow has set a handler that only takes note
        signal.signal(signal.SIGTERM, handler)
    return strategy


def _communication(on_gpu: bool) -> tf.distribute.experimental.CommunicationOptions:
    """Left to itself, TensorFlow sends gradients between workers through their CPUs. In one process it takes NCCL."""
    ways = tf.distribute.experimental.CommunicationImplementation
    return tf.distribute.experimental.CommunicationOptions(implementation=ways.NCCL if on_gpu else ways.AUTO)
