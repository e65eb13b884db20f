"""Training as Ren et al. and torchvision do: sampled anchors and regions, and a box for each class."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model.config import DetectorConfig, InputSpec, round_up
from model.errors import UserError
from training.datasets.records import Sample
from training.engine.recipe import Recipe, Sampling
from training.engine.step import LossFunction
from training.evaluation.thresholds import PLAIN_THRESHOLD
from training.inputs import sizing
from training.inputs.examples import Example, all_views
from training.methods.classic.losses import classic_losses
from training.methods.method import Method
from training.methods.survey import Survey

# Ren et al.: one image a step, 60,000 steps at 0.001 and 20,000 at 0.0001, which is 16 passes over VOC07.
_PAPER = Recipe(
    "sgd", 1e-3, 5e-4, batch_size=1, warmup=0, drops=(0.75,), trunk_from=4, epochs=16,
    sampling=Sampling(regions=128, proposals=2000, candidates=12000, inside_only=True),
)  # fmt: skip
# torchvision's reference training, with its rate of 0.02 scaled from 16 images a step to 2.
_TORCHVISION = Recipe(
    "sgd", 2.5e-3, 1e-4, batch_size=2, drops=(16 / 26, 22 / 26), trunk_from=8,
    sampling=Sampling(regions=512, proposals=2000, candidates=2000),
)  # fmt: skip
_FROZEN = Recipe(sampling=Sampling(even=True))

RECIPES = {
    "default": _FROZEN,
    "fast": replace(_FROZEN, trunk_from=16, trunk_rate=0.2),
    "paper": _PAPER,
    "resnet50-fpn": _TORCHVISION,
    "resnet50-fpn-v2": _TORCHVISION,
}


class Classic(Method):
    threshold = PLAIN_THRESHOLD
    enlarge_under = sizing.SMALLEST_GOOD  # its anchors follow the data, and a larger input slows every step

    @property
    def losses(self) -> LossFunction:
        return classic_losses

    def config(
        self, spec: InputSpec, samples: Sequence[Sample], adapt: bool, survey: Survey
    ) -> tuple[DetectorConfig, list[str]]:
        choices, network = self.choices, self.network
        if choices.dinov2:
            raise UserError("DINOv2 joins the default model's neck, which this model lacks. Leave out --dinov2.")
        stride, anchors, notes = network.stride, network.rpn.anchor_sizes, []
        if network.neck in sizing.THIN_NECKS:
            stride = choices.stride or (sizing.stride_for(samples, spec) if adapt else stride)
            anchors = (choices.anchor_sizes or (_anchor_sizes(samples, spec) if adapt else anchors[0]),)
            notes.append(sizing.on_stride(stride, anchors))
        elif choices.stride or choices.anchor_sizes:
            raise UserError(
                f"The preset {self.preset} has fixed strides and anchors. Leave out --stride and --anchor-sizes."
            )
        rpn, head = sizing.fit_counts(network, samples, spec, depth=6)
        rpn, head = replace(rpn, anchor_sizes=anchors), replace(head, pool=choices.roi_pool or head.pool)
        return replace(network, input=spec, stride=stride, rpn=rpn, head=head), notes

    def recipe(self, config: DetectorConfig, photos: int, examples: Sequence[Example], survey: Survey) -> Recipe:
        recipe, usual, proposals = RECIPES[self.preset], sizing.crowd(examples).usual, config.rpn.proposals
        sampling = replace(
            recipe.sampling,
            anchors=max(recipe.sampling.anchors, min(round_up(2 * usual), 1024)),
            regions=max(recipe.sampling.regions, min(round_up(4 * usual), 512)),
            proposals=max(recipe.sampling.proposals, proposals),
            candidates=max(recipe.sampling.candidates, min(4 * proposals, 2000), proposals),
        )
        if self.choices.keep_classes:  # the trunk stays as it is, since the kept heads read it too
            recipe = _FROZEN
        return replace(recipe, sampling=sampling, epochs=recipe.epochs or epochs_for(len(examples)))


def epochs_for(examples: int) -> int:
    """More passes over less data: 60 over 20 images, 12 over 200, 8 over 4,000."""
    return min(max(round(12 * (200 / examples) ** 0.135), math.ceil(1200 / examples)), 100)


def _anchor_sizes(samples: Sequence[Sample], spec: InputSpec) -> tuple[float, ...]:
    """Four sizes, evenly spread in ratio over the objects' sizes."""
    boxes = sizing.objects_in([example for sample in samples for example in all_views(sample, spec)])
    lengths = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)) if len(boxes) else np.array([32, 256])
    low, high = np.percentile(lengths, [3, 92]).clip(sizing.TOO_SMALL)
    widen = max(1.0, 2 * low / high) ** 0.5
    return tuple(float(size) for size in np.geomspace(low / widen, high * widen, 4).round())
