"""A learner that is compiled before the first label exists, and takes photos and classes as they come."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from model import labels, runtime
from model.config import Dinov2Config, round_up
from model.imaging.detections import Detections
from model.network.blocks import State
from training.curation.learner import Learner
from training.datasets.records import Sample
from training.engine.plan import Plan
from training.engine.recipe import Sampling
from training.engine.weights import Weights
from training.inputs import sizing
from training.inputs.batches import BatchOrder
from training.inputs.cache import FeatureCache
from training.inputs.examples import all_views, training_examples
from training.inputs.extractors import Extractors
from training.inputs.features import CachedFeatures
from training.methods import method_for
from training.methods.inheritance import inherit
from training.methods.method import views_for
from training.methods.survey import Survey
from training.methods.transfer import RECIPE, preparation
from training.options import ModelOptions

_SPARE_CLASSES = 16
_MOST_BOXES = 160  # on a canvas, until a photo has more
_PROPOSALS = 300
# The first suggestions need a high rate. Kept up, it makes the heads forget all but the few photos that they are shown.
_RATE_STEPS, _RATES = (0, 3, 20, 80), (2.5e-4, 1e-3, 1e-3, 3e-4)
_SILENT = -20.0  # the bias of a slot that has no class
_CLASSIFIER = ("head.classifier.kernel", "head.classifier.bias")
_STALE_PROBE = 0.1  # the share of the photos that must have changed for it to be fitted again


class OnlineLearner:
    """The class layer has spare slots, and the canvas one shape, so that nothing is compiled twice."""

    def __init__(self, root: Path, unlabelled: Sequence[Sample], classes: int) -> None:
        """A few `unlabelled` photos give the canvas and the maps' moments."""
        self._root, self._method = root, method_for(ModelOptions())
        self.slots = [""] * round_up(classes + _SPARE_CLASSES // 2, _SPARE_CLASSES)  # a class's name, if it has one
        self._plan = plan = self._first_plan(unlabelled)
        detector = self._method.initial_detector(plan)
        self._first = {name: value for name, value in detector.heads.state().items() if name.startswith("head.")}
        self._backbone = detector.backbone
        self._backbone.train_from(None)
        # TensorFlow's own graph is slower than the int8 one of a run, but ready at once.
        self._extract = Extractors(self._backbone, list, on_cpu=False)
        self._digests = {name: f"{digest}-float32" for name, digest in self._backbone.digests().items()}
        self._features = self._open_features()
        weights = Weights(detector.heads.state(), preparation.standardization(plan, self._features))
        self._learner = Learner(plan, detector, weights, self._method.losses)
        self._learner.trace(plan.order, self._features, _MOST_BOXES)
        with ThreadPoolExecutor(1) as pool:  # each is compiled by its first call, on one core
            stepped = pool.submit(self._learner.step, plan.order, 0, self._features, 0, _MOST_BOXES)
            self.detect(unlabelled[0])
        stepped.result()
        start = dict(weights.tensors)
        start["head.classifier.bias"][1:] = _SILENT
        self._learner.restart(start)
        self._learner.settle({})
        self._position, self._changes, self._photos = 0, 0, 0

    def name_classes(self, classes: Sequence[str]) -> bool:
        """False if there are too many. A class that takes the place of exactly one other is that one, renamed."""
        gone = [name for name in self.slots if name and name not in classes]
        new = [name for name in classes if name not in self.slots]
        if len(classes) > len(self.slots):
            return False
        if len(gone) == len(new) == 1:
            self.slots[self.slots.index(gone[0])] = new[0]
        elif gone or new:
            waiting, before = iter(new), self.slots
            self.slots = [name if name in classes else next(waiting, "") for name in before]
            self._start_afresh([index for index, name in enumerate(self.slots) if name != before[index]])
        return True

    def teach(self, samples: Sequence[Sample], changed: int, survey: Survey) -> None:
        """What the steps show from now on. Their classes count in `slots`, and one at least has a box."""
        plan, choices = self._plan, self._method.choices
        spec, _ = sizing.fit_input(self._method.network.input, samples, choices, adapt=True)
        examples = training_examples(samples, spec)
        usual = self._method.recipe(plan.config, len(samples), examples, survey)
        views = min(views_for(len(examples)), 2 * len(samples) - 1)  # each costs time before the first suggestions
        recipe = replace(plan.recipe, views=views, zooms=usual.zooms, flip=usual.flip, turns=usual.turns)
        order = BatchOrder(examples, recipe, self._position, len(self.slots))
        config = replace(plan.config, input=spec)
        self._plan = replace(plan, config=config, classes=self.slots, recipe=recipe, order=order)
        self._changes, self._photos = self._changes + changed, len(samples)
        if spec != plan.config.input:
            self._features = self._open_features()

    def step(self) -> None:
        order, rate = self._plan.order, float(np.interp(self._learner.steps, _RATE_STEPS, _RATES))
        self._learner.step(order, self._position, self._features, rate, round_up(order.most_boxes, _MOST_BOXES))
        self._position += 1

    def settle(self) -> None:
        """Let `detect` use what the steps have learnt."""
        probe = State()
        if self._changes > _STALE_PROBE * self._photos:
            probe, self._changes = preparation.verifier_and_probe(self._plan, self._features, False), 0
        self._learner.settle(probe)

    def detect(self, sample: Sample) -> Detections:
        return self._learner.detect(sample, self._plan.config.input, self._features)

    def state(self) -> State:
        return self._learner.averaged()

    def resume(self, state: State, slots: list[str]) -> bool:
        """From an earlier learner's `state`, if it fits."""
        shapes = [{name: value.shape for name, value in each.items()} for each in (state, self.state())]
        if fits := shapes[0] == shapes[1]:
            self.slots, self._changes = slots, 1 << 30
            self._learner.restart(state)
        return fits

    def _first_plan(self, unlabelled: Sequence[Sample]) -> Plan:
        network = self._method.network
        rpn = replace(network.rpn, proposals=_PROPOSALS, candidates=3 * _PROPOSALS)
        head = replace(network.head, probe=True, detections=_PROPOSALS, candidates=3 * _PROPOSALS)
        config = replace(network, dinov2=Dinov2Config(), rpn=rpn, head=head, masks=False)
        examples = [all_views(sample, config.input)[0] for sample in unlabelled]
        height, width = np.max([example.view.shape for example in examples], 0).tolist()
        sampling = Sampling(regions=96, cells=96, proposals=128, candidates=192)
        recipe = replace(RECIPE, batch_size=2, views=1, canvas=(height, width), sampling=sampling)
        order = BatchOrder(examples, recipe, 0, len(self.slots))
        return Plan(self._method.preset, config, self.slots, recipe, order, 1 << 30, 0, None, [])

    def _open_features(self) -> CachedFeatures:
        folder, spec, specs = runtime.cache_folder() / "features", self._plan.config.input, self._backbone.specs
        return CachedFeatures(FeatureCache(folder, self._root, spec, specs, self._digests, self._extract))

    def _start_afresh(self, slots: list[int]) -> None:
        """A class that the default model knows starts from what it knows."""
        parent = self._method.parent
        assert parent
        first, state = inherit(self._first, parent.weights(), self.slots, parent.model.classes), self.state()
        for slot in slots:
            for name in _CLASSIFIER:
                state[name][..., slot + 1] = first[name][..., slot + 1]
            if labels.find(self.slots[slot], parent.model.classes) is None:
                state["head.classifier.bias"][slot + 1] = 0 if self.slots[slot] else _SILENT
        self._learner.restart(state)
        self._changes = 1 << 30
