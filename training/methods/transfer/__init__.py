"""Training on from the default model: a frozen backbone, and heads that learn to tell how good their boxes are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model import bundled, labels
from model.config import SAME_OBJECT, Backing, DetectorConfig, Dinov2Config, InputSpec, Shape, round_up
from model.imaging.detections import areas, pairwise_iou
from model.network.blocks import State
from model.presets import DEFAULT
from training.console import say
from training.datasets.records import Dataset, Kind, Sample
from training.engine.plan import Plan
from training.engine.recipe import Recipe, Sampling
from training.engine.step import LossFunction
from training.engine.weights import Weights
from training.evaluation.thresholds import DEFAULT_THRESHOLD
from training.evaluation.validation import Validator
from training.inputs import sizing
from training.inputs.examples import Example
from training.inputs.features import Features
from training.methods.inheritance import move_anchors
from training.methods.kept_heads import heads_of
from training.methods.method import Method
from training.methods.survey import Survey, look_at
from training.methods.transfer import preparation
from training.methods.transfer.losses import quality_losses
from training.methods.transfer.probing import COVERED

RECIPE = Recipe(
    learning_rate=7e-4, clip=5.0, mosaics=0.5, rare=0.1, standardize=True, dropout=0.1,
    sampling=Sampling(regions=64, proposals=100, candidates=160),
)  # fmt: skip

_LEAST_SHOWN = 640  # views in a run: with fewer, the heads are still learning at its end
_ZOOMS = tuple(2 ** (quarter / 4) for quarter in range(-4, 5))  # few, since a GPU tunes itself for each shape
_DISTANT = 0.12
DINOV2 = Dinov2Config(patch=19)
_COARSE_PATCH, _MANY_PHOTOS = 24, 50  # fewer photos gain nothing from finer patches
# Along the long side: attention costs their fourth power. Pictures unlike any everyday one gain nothing from more.
_MOST_PATCHES, _MOST_FOREIGN_PATCHES = 40, 32
_MOST_PARTS = 2
_FEW_BOXES = 300  # of a class: from more, new heads learn all that the default model knows of their sizes
_SHARED_BOXES = 0.01  # if more of the boxes lie on one of another class, an object can have two classes


class Transfer(Method):
    threshold = DEFAULT_THRESHOLD
    learns_outlines = True

    @property
    def losses(self) -> LossFunction:
        return quality_losses

    def survey(self, dataset: Dataset) -> Survey:
        return look_at(dataset) if self._has_default_heads else Survey()

    def config(
        self, spec: InputSpec, samples: Sequence[Sample], adapt: bool, survey: Survey
    ) -> tuple[DetectorConfig, list[str]]:
        choices, network = self.choices, self.network
        stride = choices.stride or (8 if adapt else network.stride)  # at 16, small objects are lost
        rpn, head = sizing.fit_counts(network, samples, spec, depth=3)  # a trained RPN needs few candidates
        if stride != network.stride or choices.anchor_sizes:
            rpn = replace(rpn, anchor_sizes=_anchors_by_level(choices.anchor_sizes, stride))
        # The verifier and the probe are fitted before the steps, so the trunk must stay as it is.
        head = replace(
            head,
            pool=choices.roi_pool or head.pool,
            exclusive=not _has_shared_boxes(samples),
            verifier=network.trunk == "resnet50" and not choices.unfreeze,
            probe=not choices.unfreeze and len({index for sample in samples for index in sample.classes.tolist()}) > 1,
        )
        # A stored parent keeps the sources that it has. So does one whose classes stay, if it knows the new ones.
        is_free, dinov2 = not (choices.init or choices.keep_classes), None
        is_useful = is_free or network.dinov2 or (choices.keep_classes and not survey.familiar)
        if is_useful if choices.dinov2 is None else choices.dinov2:
            patch = DINOV2.patch if len(samples) >= _MANY_PHOTOS else _COARSE_PATCH
            most = _MOST_FOREIGN_PATCHES if survey.foreign else _MOST_PATCHES
            dinov2 = network.dinov2 or replace(DINOV2, patch=min(max(patch, spec.long_side // most), 64))
        encoder, coarsest = network.encoder if choices.encoder is None else choices.encoder, network.coarsest

        notes = [sizing.on_stride(stride, rpn.anchor_sizes)]
        if dinov2:
            notes.append("DINOv2's features carry to pictures unlike COCO's. The model is faster with --no-dinov2.")
        if is_free and dinov2 and survey.foreign and not (choices.encoder or choices.unfreeze):
            encoder, coarsest = False, 16
            notes.append("The default model finds none of these objects, so the layers that know its own are left out.")
        if not survey.mirrors:
            notes.append("One class looks like another in a mirror, so no view is mirrored.")
        if not head.exclusive:
            notes.append("Some objects are labelled with two classes, so the model may report both.")
        network = replace(network, coarsest=coarsest, encoder=encoder, dinov2=dinov2)
        return replace(network, input=spec, stride=stride, rpn=rpn, head=head), notes

    def backings(
        self, config: DetectorConfig, classes: list[str], examples: Sequence[Example], survey: Survey
    ) -> list[Backing]:
        """At the sizes that the photos lack. At all sizes, if the photos are few and drawn as it draws them."""
        choices = self.choices
        if choices.unfreeze or choices.roi_pool or choices.anchor_sizes or config.stride != 8 or not config.encoder:
            return []  # those heads would not fit
        boxes, numbers = map(np.concatenate, zip(*(example.targets() for example in examples), strict=True))
        known, backs = bundled.description().classes, []
        for name, is_precise in survey.known.items():
            ours, theirs = labels.find(name, classes), labels.find(name, known)
            if ours is not None and theirs is not None and len(sides := np.sqrt(areas(boxes[numbers == ours + 1]))):
                least, most = np.percentile(sides, [5, 95]).round().tolist()
                backs.append(Backing(theirs, ours, (0, 0) if is_precise and len(sides) < _FEW_BOXES else (least, most)))
        return backs

    @property
    def _has_default_heads(self) -> bool:
        return self.parent is not None and any(heads.is_default for heads in heads_of(self.parent.model).values())

    def recipe(self, config: DetectorConfig, photos: int, examples: Sequence[Example], survey: Survey) -> Recipe:
        usual = sizing.crowd(examples).usual
        regions, cells = min(max(64, round_up(3 * usual, 16)), 256), min(max(32, round_up(6 * usual)), 512)
        sampling = Sampling(regions=regions, cells=cells, proposals=max(100, regions), candidates=max(160, 2 * regions))
        # A few photos of what the default model knows would teach the heads less than they would make them forget.
        classes = {index for example in examples for index in example.sample.classes.tolist()}
        pace = min(max(photos / 400, 0.25), 1) if len(survey.known) == len(classes) else 1
        outlines = min(max(4, round(usual)), 8) if config.masks else 0
        turns = survey.turns and not survey.familiar  # everyday things have a top and a bottom
        recipe = replace(
            RECIPE,
            learning_rate=pace * RECIPE.learning_rate,
            zooms=_ZOOMS,
            distant=_DISTANT,
            flip=survey.mirrors,
            turns=turns,
        )
        # A canvas shows a part of a large view, so it takes more passes to show it all. Few photos are learnt anyway.
        canvas = canvas_for(examples)
        parts = np.median([np.prod(example.view.shape) for example in examples]) / np.prod(canvas)
        passes = float(np.clip(parts, 1, _MOST_PARTS)) if photos >= _MANY_PHOTOS else 1
        epochs = round(passes * epochs_for(photos, len(examples)))
        return replace(recipe, sampling=sampling, canvas=canvas, epochs=epochs, outlines=outlines)

    def first_heads(self, plan: Plan, state: State, inherited: State) -> State:
        if self.parent:
            return move_anchors(inherited, self.parent.model.config.rpn, plan.config.rpn)
        # Nearly every box is background, which these losses are slow to learn.
        background = np.float32(4) * (np.arange(len(plan.classes) + 1) == 0)
        return {"rpn.objectness.bias": state["rpn.objectness.bias"] - 4, "head.classifier.bias": background}

    def prepare(self, plan: Plan, weights: Weights, features: Features, has_validation: bool) -> Weights:
        fitted = preparation.verifier_and_probe(plan, features, has_validation, self.choices.time_limit)
        return replace(weights.updated(fitted), standardization=preparation.standardization(plan, features))

    def finish(self, weights: Weights, validator: Validator) -> Weights:
        """The probe is silenced if validation scores better so."""
        if not np.any(weights.tensors.get(COVERED, 0)):
            return weights
        silenced = weights.updated({COVERED: np.zeros_like(weights.tensors[COVERED])})
        if validator.score(weights.tensors).merit >= validator.score(silenced.tensors).merit:
            return weights
        say("The box head tells the classes apart better by itself, so the probe is left out.")
        return silenced


def epochs_for(photos: int, examples: int) -> int:
    """32 passes over 20 images, 8 over 200, 3 over 4,000. Tiles get fewer, so the work grows slowly with the photos."""
    shown = min(58 * examples**0.63, 100 * max(photos, 450) ** 0.63)
    return min(max(round(max(shown, _LEAST_SHOWN) / examples), 1 if examples > photos else 2), 100)


def canvas_for(examples: Sequence[Example]) -> Shape:
    """The commonest shape of a view, cut to the default input's where it is larger, and grown to hold the objects."""
    shapes, boxes = Counter(example.view.shape for example in examples), sizing.objects_in(examples)
    common, spec = np.array(shapes.most_common(1)[0][0]), DEFAULT.input
    usual = np.minimum(common, (spec.long_side, spec.short_side)[:: 1 if common[0] > common[1] else -1])
    # A third more for the zoomed views, and a cell more as windows move by cells.
    needed = 4 / 3 * np.percentile(boxes[:, :1:-1] - boxes[:, 1::-1], 98, axis=0) + 32 if len(boxes) else 0
    height, width = np.maximum(usual, np.minimum(needed, np.max(list(shapes), 0)))
    return round_up(height), round_up(width)


def _anchors_by_level(sizes: tuple[float, ...] | None, stride: int) -> tuple[tuple[float, ...], ...]:
    """The default model's span all that the input rules let in."""
    fine, coarse = DEFAULT.rpn.anchor_sizes
    if not sizes:
        return (fine, coarse) if stride == 8 else ((fine[-1], *coarse),)
    ordered, half = tuple(sorted(sizes)), (len(sizes) + 1) // 2
    return (ordered[:half], ordered[-half:]) if stride == 8 else (ordered,)


def _has_shared_boxes(samples: Sequence[Sample]) -> bool:
    shared = total = 0
    for sample in samples:
        boxes, classes = sample.boxes[sample.kinds == Kind.OBJECT], sample.classes[sample.kinds == Kind.OBJECT]
        shared += ((pairwise_iou(boxes, boxes) > SAME_OBJECT) & (classes[:, None] != classes)).any(1).sum()
        total += len(boxes)
    return bool(shared > _SHARED_BOXES * total)
