"""What a run starts from, and what it is shown."""

from dataclasses import replace

import pytest

from model.config import Backing, DetectorConfig, Dinov2Config, KeptHeads
from model.errors import UserError
from model.network.backbone import map_specs
from model.presets import DEFAULT
from tests.support.plans import choices, dataset
from training.methods import Classic, Transfer, method_for
from training.methods.survey import Survey

HEAD = replace(DEFAULT.head, exclusive=True, verifier=True, probe=True)


def plan(*flags, survey=None, **data):
    return method_for(choices(*flags)).plan(dataset(**data), survey=survey)


def test_a_run_starts_from_the_default_model_at_its_stride_however_large_the_objects():
    assert (type(method := method_for(choices())), method.parent.model.config.neck) == (Transfer, "context")
    assert plan(side=55).config == plan(side=150).config == replace(DEFAULT, dinov2=Dinov2Config(), head=HEAD)
    assert plan("--stride", 16).config.rpn.anchor_sizes == ((48, 88, 164, 304),)


def test_many_photos_get_finer_patches_and_small_objects_a_larger_input():
    assert [plan(photos=count).config.dinov2.patch for count in (49, 50)] == [24, 19]
    assert [plan(side=side).config.input.long_side for side in (39, 36, 29)] == [512, 576, 768]
    surveys = Survey(), Survey(familiar=False, foreign=True)
    assert [plan(photos=50, side=29, survey=survey).config.dinov2.patch for survey in surveys] == [19, 24]


def test_views_larger_than_the_canvas_get_more_epochs_unless_the_photos_are_few():
    assert [plan(photos=200, side=side).recipe.epochs for side in (55, 29)] == [8, 16]
    assert [plan(photos=20, side=side).recipe.epochs for side in (55, 29)] == [32, 32]


def test_foreign_objects_train_without_the_layers_that_know_everyday_ones_and_are_turned():
    foreign = Survey(familiar=False, foreign=True, turns=True)
    made = plan(survey=foreign)
    assert (list(map_specs(made.config)), made.recipe.turns) == (["res3", "res4", "dinov2"], True)
    assert "encoder" in map_specs(plan("--encoder", survey=foreign).config)
    assert list(map_specs(plan("--keep-classes", survey=foreign).config))[-2:] == ["encoder", "dinov2"]
    assert not plan("--no-flip", survey=foreign).recipe.turns
    assert not plan(survey=Survey(turns=True)).recipe.turns


def test_classes_that_a_mirror_swaps_are_not_mirrored():
    order = plan(survey=Survey(mirrors=False)).order
    assert not any(view.flip for view in order.first_showings(999))


@pytest.mark.parametrize(
    ("precise", "photos", "taught"), [(True, 30, (0, 0)), (False, 30, (120, 120)), (True, 300, (120, 120))]
)
def test_the_default_heads_stay_for_a_class_that_they_know(precise, photos, taught):
    made = plan(survey=Survey(known={"couch": precise}), photos=photos)
    assert made.config.kept == (KeptHeads(80, (), is_default=True, backs=(Backing(17, 1, taught),)),)
    assert (made.config.own_classes(2), made.kept_from) == ((0, 1), ("",))
    assert plan("--unfreeze", survey=Survey(known={"couch": precise})).config.kept == ()


def test_an_added_class_leaves_their_objects_to_the_old_classes_that_it_is_not():
    made = plan("--keep-classes", survey=Survey(rivals={"helmet": ["person", "sofa", "dog"]}))
    named = [(made.classes[added], [made.classes[n] for n in older]) for added, older in made.config.rivals]
    assert named == [("helmet", ["person", "dog"])]  # the sofa is learnt again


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
def test_dinov2_joins_the_encoder_unless_known_classes_are_added(flags, encoder, dinov2):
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
    assert kept.config == replace(
        DEFAULT, head=HEAD, kept=(KeptHeads(80, (*range(17), *range(18, 80)), is_default=True),)
    )
    assert sorted(kept.recipe.only_classes) == [18, 81]
    assert kept.order.examples[0].targets()[1].tolist() == [81, 18]


@pytest.mark.parametrize("flags", [["--unfreeze"], ["--stride", 16], ["--preset", "fast"]])
def test_keeping_classes_refuses_what_would_lose_them(flags):
    with pytest.raises(UserError, match="--keep-classes"):
        plan("--keep-classes", *flags)


@pytest.mark.parametrize(("photos", "least", "most"), [(30, 8, 11), (400, 2.5, 3)])
def test_the_cache_holds_every_view_that_a_canvas_shows_and_they_span_many_scales(photos, least, most):
    made = plan("--steps", 500, photos=photos, survey=Survey(familiar=False, turns=True))

    def keys(views):
        return {(e.sample.name, e.view, e.flip, e.turns) for e in views}

    shown = [
        piece.example for step in range(made.steps) for canvas in made.order.canvases(step) for piece in canvas.pieces
    ]
    cached = keys(made.order.first_showings(made.steps))
    assert keys(shown) <= cached
    assert least * photos < len(cached) <= most * photos
    zooms = [view.view.zoom[0] / made.order.examples[0].view.zoom[0] for view in shown]
    assert (min(zooms), max(zooms)) == pytest.approx((0.2, 2), abs=0.01)
    assert len({(view.flip, view.turns) for view in shown}) == 8


def test_a_version_without_res5_cannot_also_lose_dinov2():
    method = replace(method_for(choices("--no-dinov2")), network=plan(survey=Survey(foreign=True)).config)
    with pytest.raises(UserError, match="Leave out --no-dinov2"):
        method.plan(dataset())
