"""Which of a dataset's photos stored models are scored on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from model.errors import UserError
from model.store.manifest import Provenance
from training.datasets import holdout
from training.datasets.records import Dataset, Sample
from training.datasets.split_names import split_named_in

_ABOUT_TRAINING = ("empty-class", "rare-class")


class Selection(NamedTuple):
    samples: list[Sample]
    trained_on: int  # of `samples`
    left_out: int  # because a model trained on them
    note: str  # all that, in words


def select(dataset: Dataset, split: str | None, models: Sequence[Provenance]) -> Selection:
    """A split that the data or the user names is taken whole. Of other photos, those that no model trained on."""
    records = [trained_on(model, dataset) for model in models]
    known = set[str]().union(*filter(None, records))
    whole, optional, what = _choose(dataset, split)
    samples = whole + [sample for sample in optional if sample.name not in known]
    if not samples and split is None and "test" in dataset.splits:
        return select(dataset, "test", models)
    who = "the model" if len(models) == 1 else "one of the models"
    if not samples:
        raise UserError(
            f"Nothing is left to score: {who} trained on all {len(optional)} photos ({what}). "
            "Pass other photos, or --split all to score these anyway."
        )
    seen, left_out = sum(sample.name in known for sample in samples), len(whole) + len(optional) - len(samples)
    note = f"{len(samples)} labelled images, of {len(dataset.samples)} in {dataset.title}: {what}."
    if left_out:
        note += f" Left out, because {who} trained on them: {left_out}."
    if seen:
        note += f" The scores are too high, since {who} trained on {seen} of them."
    if optional and any(r is None and model.origin == "trained" for r, model in zip(records, models, strict=True)):
        note += f" It is not on record whether {who} trained on any of them."
    return Selection(samples, seen, left_out, note)


def _choose(dataset: Dataset, split: str | None) -> tuple[list[Sample], list[Sample], str]:
    """The photos that are scored in any case, those that are if no model trained on them, and their description."""
    if split is not None and split.lower() == "all":
        return dataset.samples, [], "all of them"
    stated, dataset = dataset.splits.get("val", []), holdout.with_validation(dataset)
    val, held = dataset.splits.get("val", []), dataset.held_out
    if split is None and dataset.unsplit:
        others = [sample for sample in dataset.samples if sample.name in held or sample.name in dataset.unsplit]
        return stated, others, f"{'the val split and ' if stated else ''}the photos that have no split"
    name = split_named_in(split) if split is not None else "val" if val else list(dataset.splits)[-1]
    if name not in dataset.splits:
        raise UserError(f"{dataset.title} has no split {split}. It has: {', '.join(dataset.splits)}, and all.")
    if name == "val":
        what = "the val split" if stated else "the part of train that serves for validation"
        return stated, [sample for sample in val if sample.name in held], what
    return dataset.splits[name], [], f"the {name} split"


def for_scoring(dataset: Dataset, samples: Sequence[Sample]) -> Dataset:
    """Also with the classes that have no box, whose every detection is false, and only the problems that matter."""
    others = {sample.name for sample in dataset.samples} - {sample.name for sample in samples}
    problems = [p for p in dataset.problems if p.kind not in _ABOUT_TRAINING and p.image not in others]
    return replace(dataset, classes=[*dataset.classes, *dataset.empty_classes], problems=problems)


def trained_on(model: Provenance, dataset: Dataset) -> set[str] | None:
    """The names of the photos that the model trained on, if that is on record."""
    if model.trained_on:
        return {sample.name for sample in dataset.samples if model.has_trained_on(sample.digest)}
    # A version of format 1 or 2 lists no photos, but has the fingerprint of its data with the lowest lots held out.
    pool = [sample for sample in dataset.splits.get("train", []) if sample.name in dataset.unvalidated]
    lots = zip(pool, map(holdout.lot, holdout.leaders(pool)), strict=True)
    then = holdout.moved_to_validation(dataset, {s.name for s, lot in lots if lot < holdout.VALIDATION_SHARE})
    if then.fingerprint(with_outlines=False) == getattr(model, "data_fingerprint", None):
        return {sample.name for sample in then.splits["train"]}
    return None
