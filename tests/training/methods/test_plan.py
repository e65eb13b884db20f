"""What a run starts from, and what it is shown."""

from dataclasses import replace

import pytest

from model.config import DetectorConfig, Dinov2Config, KeptHeads
from model.errors import UserError
from model.presets import DEFAULT
from tests.support.plans import choices, dataset
from training.methods import Classic, Transfer, method_for

HEAD = replace(DEFAULT.head, exclusive=True, verifier=True, probe=True)


def plan(*flags, **data):
    return method_for(choices(*flags)).plan(dataset(**data))


def test_a_run_starts_from_the_default_model_at_either_stride():
    small, large = plan(side=55), plan(side=150)
    assert (type(method := method_for(choices())), method.parent.model.config) == (Transfer, DEFAULT)
    assert small.config == replace(DEFAULT, dinov2=Dinov2Config(), head=HEAD)
    assert (large.config.stride, large.config.rpn.anchor_sizes) == (16, ((48, 88, 164, 304),))


@pytest.mark.parametrize(
    ("flags", "encoder", "dinov2"),
    [
        ([], True, True),
        (["--no-dinov2"], True, False),
        (["--no-encoder"], False, True),
        (["--no-dinov2", "--no-encoder"], False, False),
        (["--keep-classes"], True, False),
        (["--keep-classes", "--dinov2"], True, True),
    ],
)
def test_dinov2_joins_the_encoder_unless_classes_are_added(flags, encoder, dinov2):
    made = plan(*flags)
    assert (made.config.encoder, bool(made.config.dinov2), "DINOv2" in str(made.notes)) == (encoder, dinov2, dinov2)


@pytest.mark.parametrize(("flags", "rule"), [([], "range"), (["--keep-classes"], "bits")])
def test_deep_images_are_stretched_unless_kept_classes_learnt_them_otherwise(flags, rule):
    method = replace(
        method_for(choices(*flags)), network=replace(DEFAULT, input=replace(DEFAULT.input, contrast="bits"))
    )
    assert method.plan(dataset()).config.input.contrast == rule


def test_dinov2_needs_the_default_models_neck():
    with pytest.raises(UserError, match="Leave out --dinov2"):
        plan("--preset", "fast", "--dinov2")


def test_an_object_may_have_two_classes_only_where_the_labels_say_so():
    assert [plan(step=step).config.head.exclusive for step in (3, 100)] == [False, True]


def test_a_trunk_that_trains_gets_no_verifier_and_no_probe():
    assert plan("--unfreeze").config.head == replace(HEAD, verifier=False, probe=False)


def test_given_anchors_are_shared_out_between_the_two_maps():
    assert plan("--anchor-sizes", 90, 10, 30, side=40).config.rpn.anchor_sizes == ((10, 30), (30, 90))


def test_another_trunk_starts_from_random_plain_heads(tmp_path):
    (tmp_path / "trunk").write_bytes(b"another")
    method = method_for(choices("--trunk-weights", tmp_path / "trunk"))
    config = method.plan(dataset()).config
    assert (type(method), method.parent, config.head, config.dinov2) == (Classic, None, DetectorConfig().head, None)


def test_kept_classes_come_first_and_only_the_datas_train():
    kept = plan("--keep-classes")
    assert (
        len(kept.classes),
        kept.classes[17],
        kept.classes[80],
    ) == (81, "sofa", "helmet")
    assert kept.config == replace(DEFAULT, head=HEAD, kept=(KeptHeads(80, (*range(17), *range(18, 80))),))
    assert sorted(kept.recipe.only_classes) == [18, 81]
    assert kept.order.examples[0].targets()[1].tolist() == [81, 18]


@pytest.mark.parametrize("flags", [["--unfreeze"], ["--stride", 16], ["--preset", "fast"]])
def test_keeping_classes_refuses_what_would_lose_them(flags):
    with pytest.raises(UserError, match="--keep-classes"):
        plan("--keep-classes", *flags)


def test_a_small_dataset_gets_zoomed_views_that_the_cache_holds():
    small, large = plan("--epochs", 40), plan(photos=400)
    cached = {(e.sample.name, e.view, e.flip) for e in small.order.first_showings(small.steps)}
    assert 30 * 7 < len(cached) <= 30 * 8  # two zooms can round to the same size
    assert {(e.sample.name, e.view, e.flip) for step in range(small.steps) for e in small.order[step]} == cached
    assert len({e.view for e in large.order.first_showings(large.steps)}) == 1
