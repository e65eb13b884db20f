"""What a run starts from, and what it is shown."""

from dataclasses import fields
from pathlib import Path

import pytest

from model.config import DetectorConfig
from model.errors import UserError
from model.presets import DEFAULT
from tests.support.samples import grid, sample
from training.datasets.records import Dataset
from training.options import ModelOptions, run_parser
from training.planning.plan import make_plan


def plan(*flags, side=150, photos=30, classes=("helmet", "couch"), format_1=False):
    samples = [sample(grid(2, side, side + 5, 2), [0, 1], name=str(n)) for n in range(photos)]
    arguments = run_parser().parse_args(list(map(str, flags)))
    choices = ModelOptions(**{field.name: getattr(arguments, field.name) for field in fields(ModelOptions)})
    return make_plan(choices, Dataset(Path(), "voc", list(classes), {"train": samples}, []), 1, format_1)


def test_a_run_starts_from_the_default_model_at_either_stride():
    small, large = plan(side=40), plan(side=150)
    assert small.parent.model.config == large.parent.model.config == small.config == DEFAULT
    assert (large.config.neck, large.config.stride, large.config.rpn.anchor_sizes) == (
        "context",
        16,
        ((48, 88, 164, 304),),
    )


def test_given_anchors_are_shared_out_between_the_two_maps():
    assert plan("--anchor-sizes", 90, 10, 30, side=40).config.rpn.anchor_sizes == ((10, 30), (30, 90))


def test_another_trunk_and_a_run_folder_of_format_1_start_from_random_plain_heads(tmp_path):
    (tmp_path / "trunk").write_bytes(b"another")
    other, old = plan("--trunk-weights", tmp_path / "trunk"), plan(format_1=True)
    assert (other.parent, other.config.head) == (old.parent, old.config.head) == (None, DetectorConfig().head)
    assert (old.steps, old.recipe.views, old.recipe.learning_rate) == (600, 2, 1e-3)


def test_kept_classes_come_first_and_only_the_datas_train():
    kept = plan("--keep-classes")
    assert (len(kept.classes), kept.classes[17], kept.classes[80], kept.config) == (81, "sofa", "helmet", DEFAULT)
    assert sorted(kept.recipe.only_classes) == [18, 81]
    assert kept.order.examples[0].targets()[1].tolist() == [81, 18]


@pytest.mark.parametrize("flags", [["--unfreeze"], ["--stride", 16], ["--preset", "fast"]])
def test_keeping_classes_refuses_what_would_lose_them(flags):
    with pytest.raises(UserError, match="--keep-classes"):
        plan("--keep-classes", *flags)


def test_a_small_dataset_gets_zoomed_views_that_the_cache_holds():
    small, large = plan("--epochs", 40), plan(photos=400)
    cached = {(e.sample.name, e.view, e.flip) for e in small.order.first_showings(small.steps)}
    assert 30 * 15 < len(cached) <= 30 * 16  # two zooms can round to the same size
    assert {(e.sample.name, e.view, e.flip) for step in range(small.steps) for e in small.order[step]} == cached
    assert len({e.view for e in large.order.first_showings(large.steps)}) == 1
