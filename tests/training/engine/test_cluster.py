import pytest
import tensorflow as tf

from model.errors import LostWorkerError
from training.engine.cluster import Cluster


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (tf.errors.UnavailableError(None, None, "Connection reset by peer"), LostWorkerError),
        (tf.errors.AbortedError(None, None, "Collective ops is aborted by: heartbeat timeout"), LostWorkerError),
        (tf.errors.InternalError(None, None, "Collective instance 1253 expected type 0"), tf.errors.InternalError),
    ],
)
def test_only_a_worker_that_does_not_answer_is_called_lost(error, raised):
    cluster = Cluster("auto")
    cluster.workers = 2
    with pytest.raises(raised), cluster.explaining_faults():
        raise error
