"""What both ways to train share: the outline of a plan, and the weights that a run starts from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import keras
import numpy as np

from model import labels, pretrained
from model.config import Backing, DetectorConfig, InputSpec
from model.errors import UserError
from model.files import sha256
from model.network.blocks import State
from model.network.detector import Detector
from model.presets import PRESETS
from training.console import say
from training.datasets.records import Dataset, Sample
from training.engine.migration import Begun
from training.engine.plan import Plan
from training.engine.recipe import Recipe
from training.engine.step import LossFunction
from training.engine.weights import Weights
from training.evaluation.validation import Validator
from training.inputs import sizing
from training.inputs.batches import BatchOrder
from training.inputs.examples import Example, training_examples
from training.inputs.features import Features
from training.methods import kept_heads
from training.methods.inheritance import inherit
from training.methods.parent import Parent
from training.methods.survey import Survey
from training.options import ModelOptions


@dataclass(frozen=True)
class Method(ABC):
    choices: ModelOptions
    preset: str
    network: DetectorConfig  # the parent's or the preset's, before it is fitted to the data
    parent: Parent | None

    threshold: ClassVar[float]  # to recommend where validation is too small to choose one
    enlarge_under: ClassVar[int] = sizing.CRAMPED  # the side of the small objects, in network pixels
    learns_outlines: ClassVar[bool] = False

    @property
    @abstractmethod
    def losses(self) -> LossFunction: ...

    @abstractmethod
    def config(
        self, spec: InputSpec, samples: Sequence[Sample], adapt: bool, survey: Survey
    ) -> tuple[DetectorConfig, list[str]]:
        """The network for this input, and the reasons in words. Without `adapt`, only flags change its geometry."""

    @abstractmethod
    def recipe(self, config: DetectorConfig, photos: int, examples: Sequence[Example], survey: Survey) -> Recipe:
        """Before the flags of the schedule have their say."""

    def survey(self, dataset: Dataset) -> Survey:
        """What the plan takes from the photos themselves."""
        return Survey()

    def plan(
        self, dataset: Dataset, replicas: int = 1, begun: Begun | None = None, survey: Survey | None = None
    ) -> Plan:
        choices, survey = self.choices, survey or Survey()
        classes = begun.classes if begun else self._classes(dataset)
        numbers = np.array(labels.match(dataset.classes, classes), np.int32)
        samples = [replace(sample, classes=numbers[sample.classes]) for sample in dataset.splits["train"]]
        if begun:
            config, notes = begun.config, ["An earlier release began this run. Its network stays as it is."]
        else:
            config, notes = self._fitted_config(classes, samples, survey)

        examples = training_examples(samples, config.input)
        recipe = self._with_flags(self.recipe(config, len(samples), examples, survey), len(examples), replicas)
        if begun:  # what its optimizer's state fits
            recipe = replace(recipe, trunk_from=begun.recipe.trunk_from, standardize=begun.recipe.standardize)
        staying = set[int]()
        if choices.keep_classes:  # a class that the data lists but never labels stays as it is
            learnt = {index for sample in samples for index in sample.classes.tolist()}
            staying = set(range(len(classes))) - learnt
            recipe = replace(recipe, only_classes=tuple(sorted(index + 1 for index in learnt)))
        backs = [] if begun else self.backings(config, classes, examples, survey)
        kept = kept_heads.left_of(self.parent.model, staying, backs) if self.parent else {}
        config = replace(config, kept=tuple(kept.values()), rivals=self._rivals(classes, staying, survey))
        if backs:
            names = ", ".join(classes[each.ours] for each in backs)
            notes.append(f"The default model's heads stay, and go on finding what they know: {names}.")

        order = BatchOrder(examples, recipe, choices.seed, len(classes))
        usual = begun.steps if begun else order.steps_per_epoch * recipe.epochs
        steps = (
            choices.steps or max(order.steps_per_epoch * (choices.epochs or 0), begun.steps if begun else 0) or usual
        )
        notes.append(
            f"Preset {self.preset}, RoI {config.head.pool} pool, "
            f"{config.rpn.proposals} proposals, up to {config.head.detections} detections. "
            f"{steps} steps of {recipe.batch_size} images: {steps / order.steps_per_epoch:.3g} epochs."
        )
        return Plan(
            self.preset,
            config,
            classes,
            recipe,
            order,
            steps,
            choices.seed,
            self.start,
            notes,
            usual,
            bool(begun),
            tuple(kept),
        )

    @property
    def start(self) -> str | None:
        """The digest of what a run starts from."""
        own_trunk = self.choices.trunk_weights
        return self.parent.digest if self.parent else sha256(own_trunk) if own_trunk else None

    def initial_detector(self, plan: Plan) -> Detector:
        """With seeded weights, overlaid with all that is pretrained."""
        keras.utils.set_random_seed(plan.seed)
        detector, parent = Detector(plan.config, len(plan.classes)), self.parent
        state, inherited = detector.state(), parent.weights() if parent else {}
        if not (parent and parent.stored):
            source = PRESETS[self.preset].trunk
            path = self.choices.trunk_weights or (pretrained.fetch(source) if source else None)
            assert path is not None
            state |= pretrained.trunk_state(path, source.prefix if source else "", detector.weight_shapes())
        state |= detector.backbone.pretrained(known=inherited)
        state |= parent.mask_head if parent and plan.config.masks else {}
        if parent:
            known = sum(index is not None for index in labels.match(plan.classes, parent.model.classes))
            origin = f"Continuing from {self.choices.init}" if parent.stored else "Starting from the default model"
            say(f"{origin}, which knows {known} of these {len(plan.classes)} classes.")
            state = inherit(state, inherited, plan.classes, parent.model.classes, cautious=self.choices.keep_classes)
            state |= kept_heads.weights(inherited, plan.kept_from)
        detector.load(state | self.first_heads(plan, state, inherited))
        return detector

    def first_heads(self, plan: Plan, state: State, inherited: State) -> State:
        """What the method changes of the weights that are seeded or inherited."""
        return {}

    def prepare(self, plan: Plan, weights: Weights, features: Features, has_validation: bool) -> Weights:
        """With all that is fitted before the steps."""
        return weights

    def finish(self, weights: Weights, validator: Validator) -> Weights:
        """With what validation decides after the steps."""
        return weights

    def backings(
        self, config: DetectorConfig, classes: list[str], examples: Sequence[Example], survey: Survey
    ) -> list[Backing]:
        """The classes that the default model's heads are to find too."""
        return []

    def _rivals(self, classes: list[str], staying: set[int], survey: Survey) -> tuple[tuple[int, tuple[int, ...]], ...]:
        inherited = [each for each in self.network.rivals if each[0] in staying]
        numbered = {labels.find(name, classes): labels.match(names, classes) for name, names in survey.rivals.items()}
        added = [(k, tuple(n for n in rivals if n in staying)) for k, rivals in numbered.items() if k is not None]
        return tuple(each for each in inherited + added if each[1])

    def _classes(self, dataset: Dataset) -> list[str]:
        kept = self.parent.model.classes if self.parent and self.choices.keep_classes else []
        return kept + [
            n for n, k in zip(dataset.classes, labels.match(dataset.classes, kept), strict=True) if k is None
        ]

    def _fitted_config(
        self, classes: list[str], samples: Sequence[Sample], survey: Survey
    ) -> tuple[DetectorConfig, list[str]]:
        choices, network = self.choices, self.network
        reshaping = choices.stride or choices.anchor_sizes or choices.roi_pool or choices.encoder is False
        if choices.keep_classes and (reshaping or choices.unfreeze or (choices.dinov2 is False and network.dinov2)):
            raise UserError(
                "--keep-classes changes nothing that the old classes rely on. "
                "Leave out --unfreeze, --stride, --anchor-sizes, --roi-pool, --no-encoder and --no-dinov2."
            )
        if choices.encoder and not network.encoder:
            raise UserError(
                "The encoder comes with the default model, or with an --init that has it. Leave out --encoder."
            )
        if choices.dinov2 is False and network.coarsest < 32:
            raise UserError(
                f"--init {choices.init} has DINOv2 in place of the trunk's last stage. Leave out --no-dinov2."
            )
        # A version that continues with its own classes keeps the geometry that it has learnt.
        shared = labels.match(classes, self.parent.model.classes) if self.parent and choices.init else []
        adapt = (
            not choices.keep_classes and all(index is None for index in shared) and network.neck in sizing.THIN_NECKS
        )
        # Kept classes learn nothing new, so deep images must look as they did.
        spec = network.input if choices.keep_classes else replace(network.input, contrast="range")
        spec, notes = sizing.fit_input(spec, samples, choices, adapt, self.enlarge_under)
        config, reasons = self.config(spec, samples, adapt, survey)
        trains_masks, remarks = self._on_outlines(samples)
        return replace(config, masks=trains_masks), notes + reasons + remarks

    def _on_outlines(self, samples: Sequence[Sample]) -> tuple[bool, list[str]]:
        """Whether the mask head trains, and why. One that does not joins the model only when that is exported."""
        if not (count := sum(bool(outline) for sample in samples for outline in sample.outlines)):
            return False, []
        if not (self.learns_outlines and self.parent and self.parent.mask_head):
            return False, ["Only the boxes train: outlines need a run that starts from the default model."]
        if self.choices.keep_classes:
            return False, ["Only the boxes train: with --keep-classes, the masks stay as they are."]
        return True, [f"The mask head trains on the {count:,} objects that have an outline."]

    def _with_flags(self, recipe: Recipe, examples: int, replicas: int) -> Recipe:
        choices = self.choices
        usual = min(recipe.batch_size, 2) if examples < 1000 else recipe.batch_size  # more, smaller steps learn sooner
        batch_size = choices.batch_size or math.ceil(usual / replicas) * replicas
        growth = (batch_size / usual) ** (1 if recipe.optimizer == "sgd" else 0.5)
        rate = recipe.learning_rate * growth if choices.learning_rate is None else choices.learning_rate
        if choices.unfreeze and not recipe.trunk_from:
            recipe = replace(recipe, trunk_from=16, trunk_rate=0.02)
        flip = recipe.flip and not choices.no_flip
        views = recipe.views if recipe.trunk_from else views_for(examples)
        return replace(
            recipe, batch_size=batch_size, learning_rate=rate, flip=flip, turns=flip and recipe.turns, views=views
        )


def views_for(examples: int) -> int:
    """Of each, for a frozen trunk: a small dataset gets more than two, until it has about 300."""
    return 2 * min(max(round(150 / examples), 1), 4)
