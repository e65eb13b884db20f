"""A run's own plan with a third of its steps, and no export: enough of a model to judge photos by."""

from collections.abc import Sequence
from dataclasses import replace

from model import runtime
from model.errors import UserError
from model.imaging.detections import Detections
from training.console import Bar
from training.curation.learner import ON_GPU, Learner
from training.datasets import holdout
from training.datasets.records import Dataset, Sample
from training.engine.caching import open_cache
from training.engine.weights import Weights
from training.inputs.batches import BatchOrder
from training.inputs.examples import all_views
from training.inputs.features import CachedFeatures
from training.methods import method_for
from training.methods.transfer import preparation
from training.options import ModelOptions

FOLDS = 3


class QuickModel:
    """For all of a dataset's photos, whatever their splits. It shares the runs' feature cache."""

    def __init__(self, dataset: Dataset, choices: ModelOptions) -> None:
        self._method, samples = method_for(choices), dataset.samples
        whole = replace(dataset, splits={"train": [replace(sample, outlines=()) for sample in samples]})
        plan = self._method.plan(whole, survey=self._method.survey(whole))
        # The scores of an object's second class are wanted as they are, and no photo here is an everyday one.
        head = replace(plan.config.head, exclusive=False, verifier=False)
        self._plan = plan = replace(plan, config=replace(plan.config, head=head), steps=max(1, plan.steps // FOLDS))
        detector, spec = self._method.initial_detector(plan), plan.config.input
        detector.backbone.train_from(None)
        folder = runtime.cache_folder() / "features"
        self._cache = open_cache(folder, dataset.root, samples, spec, detector.backbone, ON_GPU)
        self._features = CachedFeatures(self._cache)
        self.cache(samples)
        self._first = Weights(detector.heads.state(), preparation.standardization(plan, self._features))
        self._learner = Learner(plan, detector, self._first, self._method.losses)

    @property
    def steps(self) -> int:
        return self._plan.steps

    def cache(self, samples: Sequence[Sample]) -> None:
        if missing := self._cache.missing(
            [view for each in samples for view in all_views(each, self._plan.config.input)]
        ):
            with Bar("Features", len(missing)) as bar:
                self._cache.fill(missing, bar.advance)

    def fit(self, samples: Sequence[Sample], bar: Bar) -> None:
        """From the start, on these photos alone."""
        plan, names = self._plan, {sample.name for sample in samples}
        examples = [example for example in plan.order.examples if example.sample.name in names]
        order = BatchOrder(examples, plan.recipe, plan.seed, len(plan.classes))
        self._cache.fill(self._cache.missing(order.first_showings(plan.steps)), lambda: None)
        self._learner.restart(self._first.tensors)
        for step in range(plan.steps):
            self._learner.step(order, step, self._features, plan.recipe.rate(step, plan.steps), plan.order.most_boxes)
            bar.advance()
        self._learner.settle(preparation.verifier_and_probe(replace(plan, order=order), self._features, False))

    def detect(self, sample: Sample) -> Detections:
        return self._learner.detect(sample, self._plan.config.input, self._features)


def held_out_detections(dataset: Dataset, choices: ModelOptions) -> list[Detections]:
    """For each of the dataset's samples, from a model that has seen neither it nor a copy of it."""
    samples, found = dataset.samples, dict[str, Detections]()
    leaders = holdout.leaders(samples)
    fold_of = {leader: place % FOLDS for place, leader in enumerate(sorted(set(leaders)))}
    if len(fold_of) < FOLDS:
        raise UserError(f"An audit needs {FOLDS} different photos or more, and {dataset.title} has {len(fold_of)}.")
    model = QuickModel(dataset, choices)
    with Bar("Training", FOLDS * model.steps) as bar:
        for fold in range(FOLDS):
            held = {sample.name for sample, leader in zip(samples, leaders, strict=True) if fold_of[leader] == fold}
            model.fit([sample for sample in samples if sample.name not in held], bar)
            found |= {sample.name: model.detect(sample) for sample in samples if sample.name in held}
    return [found[sample.name] for sample in samples]
