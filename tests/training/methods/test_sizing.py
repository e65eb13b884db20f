from pathlib import Path

import numpy as np

from model.config import DetectorConfig, InputSpec, Tiling
from tests.support.samples import grid, sample
from training.datasets.records import Dataset
from training.engine.recipe import Recipe
from training.inputs.batches import BatchOrder
from training.inputs.examples import IGNORED, all_views, training_examples
from training.inputs.sizing import fit_input
from training.methods.classic import RECIPES, Classic, epochs_for
from training.options import ModelOptions

TILED = InputSpec(tiling=Tiling(1.0, 64))


def planned(samples, **choices):
    method = Classic(ModelOptions(**choices), "default", DetectorConfig(), None)
    return method.plan(Dataset(Path(), "voc", ["thing"], {"train": samples}, []))


def fitted(side, size, **choices):
    plan = planned([sample(grid(6, side, side + 5, 3), size=size)], **choices)
    return plan.config, plan.notes


def test_smaller_objects_bring_stride_8_then_a_larger_input_then_tiles():
    configs = [
        fitted(*case)[0] for case in ((150, (640, 480)), (40, (640, 480)), (30, (1024, 768)), (20, (4000, 3000)))
    ]
    assert [(c.stride, c.input.long_side, bool(c.input.tiling)) for c in configs] == [
        (16, 512, False),
        (8, 512, False),
        (8, 768, False),
        (8, 512, True),
    ]
    assert min(configs[1].rpn.anchor_sizes[0]) < 32 < max(configs[1].rpn.anchor_sizes[0])


def test_the_choice_comes_with_its_reason_and_its_cost():
    notes = " ".join(fitted(20, (4000, 3000))[1])
    assert "objects are 3 px" in notes
    assert "times the preset's time" in notes


def test_flags_override_the_choice():
    config, _ = fitted(20, (4000, 3000), image_size=640, stride=16, tile=False, anchor_sizes=(9.0,))
    assert (config.input, config.stride, config.rpn.anchor_sizes) == (
        InputSpec(480, 640, contrast="range", tiles_along=False),
        16,
        ((9.0,),),
    )
    assert fitted(300, (4000, 3000), tile=True)[0].input.tiling


def test_a_model_that_continues_keeps_its_tiling_unless_a_flag_changes_it():
    samples = [sample(grid(6, 20, 25, 3), size=(2000, 1500))]
    tilings = [
        fit_input(TILED, samples, overrides, adapt=False)[0].tiling
        for overrides in (ModelOptions(), ModelOptions(tile=False), ModelOptions(tile_scale=0.5))
    ]
    assert tilings[:2] == [TILED.tiling, None]
    assert tilings[2].scale == 0.5


def test_counts_follow_a_crowded_image():
    plan = planned([sample(grid(300, 20, 30, 20))], image_size=512)
    config, sampling = plan.config, plan.recipe.sampling
    assert min(config.rpn.proposals, config.head.detections, sampling.regions, sampling.proposals) > 300


def test_a_box_that_a_tile_cuts_is_ignored_there():
    first_tile = all_views(sample([(10, 10, 40, 40), (500, 10, 530, 40)], size=(2000, 1500)), TILED)[1]
    boxes, labels = first_tile.targets()
    assert (boxes.tolist(), labels.tolist()) == ([[10, 10, 40, 40], [500, 10, 512, 40]], [1, IGNORED])


def test_training_keeps_every_tile_with_an_object_and_a_share_of_the_empty_ones():
    samples = [sample([(10, 10, 40, 40)], size=(2000, 1500), name=str(n)) for n in range(8)]
    tiles = [example for example in training_examples(samples, TILED) if example.view.crop != (0, 0, 2000, 1500)]
    assert sorted(len(example.targets()[1]) for example in tiles) == [0] * 2 + [1] * 8


def test_an_epoch_shows_each_image_once_in_batches_of_one_shape_and_the_next_mirrors_it():
    samples = [sample([(0, 0, 64, 48)], size=(640, 480) if n % 3 else (480, 640), name=str(n)) for n in range(11)]
    order = BatchOrder(training_examples(samples, InputSpec()), Recipe(), seed=0, classes=1)
    batches = [order[step] for step in range(2 * order.steps_per_epoch)]
    assert all(len({example.view.shape for example in batch}) == 1 for batch in batches)
    shown = [example for batch in batches for example in batch]
    assert sorted((e.sample.name, e.flip) for e in shown) == sorted((s.name, f) for s in samples for f in (False, True))
    mirrored = next(example for example in shown if example.flip)
    assert mirrored.targets()[0][0, 2] == mirrored.view.size[1]


def test_scale_jitter_comes_only_with_a_trunk_that_trains_and_flips_can_be_turned_off():
    examples = training_examples([sample([(300, 200, 364, 248)])], InputSpec())
    for recipe, variants in ((Recipe(flip=False), 1), (Recipe(flip=False, trunk_from=16), 5)):
        order = BatchOrder(examples, recipe, seed=0, classes=1)
        assert len({order[step][0].targets()[0].tobytes() for step in range(5)}) == variants


def test_the_rate_warms_up_and_decays_and_the_papers_drops_once():
    rates = [Recipe().rate(step, 200) for step in range(200)]
    assert 0 < np.argmax(rates) < 20
    assert rates[-1] < 0.02 * max(rates)
    assert np.allclose([RECIPES["paper"].rate(step, 80_000) for step in (0, 59_999, 60_000)], [1e-3, 1e-3, 1e-4])
    assert epochs_for(20) > epochs_for(200) > epochs_for(4000)
