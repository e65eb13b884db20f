import threading

import numpy as np
import pytest
import tensorflow as tf

from model.config import InputSpec
from model.errors import TemporaryError, UserError
from tests.support.samples import sample
from training.engine.recipe import Recipe
from training.inputs.batches import BatchOrder
from training.inputs.examples import training_examples
from training.inputs.pipeline import Pipeline, Shard


def pipeline(load, patience=60):
    order = BatchOrder(training_examples([sample([(0, 0, 9, 9)])], InputSpec()), Recipe(batch_size=2), 0, 1)
    return Pipeline(order, load, range(1), Shard(tf.distribute.get_strategy(), ["CPU:0"]), patience)


def test_a_short_batch_is_filled_up_with_images_that_count_for_nothing():
    with pipeline(lambda _: [np.ones(3, np.float32)]) as batches:
        assert batches.next().shares.numpy().tolist() == [1, 0]


def test_a_stuck_source_ends_in_an_error():
    release = threading.Event()
    try:
        with (
            pipeline(lambda _: [np.float32([release.wait()])], patience=0.2) as batches,
            pytest.raises(TemporaryError, match="input is stuck"),
        ):
            batches.next()
    finally:
        release.set()


def test_the_sources_own_error_reaches_the_step():
    def load(canvas):
        raise UserError(f"{canvas.pieces[0].example.sample.name} is gone")

    with pipeline(load) as batches, pytest.raises(UserError, match=r"^a\.jpg is gone$"):
        batches.next()


def test_an_empty_source_is_refused():
    with pytest.raises(UserError, match="empty"):
        BatchOrder([], Recipe(), 0, 1)
