"""The one rule for which photos a run trains on, and which score it. `check` and `train` both ask it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from model import labels
from model.store.live import is_users
from model.store.manifest import Description
from training.datasets.holdout import moved_to_validation, with_validation
from training.datasets.records import Dataset, Sample, count_boxes
from training.datasets.renaming import rare_classes
from training.datasets.selection import trained_on
from training.evaluation.thresholds import ENOUGH_BOXES

_PHOTOS_TO_SPARE = 50  # of fewer, those that would be held out are missed more than their scores


def split_for_run(dataset: Dataset, live: Description | None = None, parent: Description | None = None) -> Dataset:
    """For a model that starts from `parent`, and must be as good as `live`. A `val` of the user's always stays."""
    split = _for_the_gate(dataset, live, parent) if live and is_users(live) else None
    if split is None:
        are_few = "val" not in dataset.splits and len(dataset.splits.get("train", [])) < _PHOTOS_TO_SPARE
        split = dataset if are_few else with_validation(dataset, seen_by(dataset, parent))
    return replace(split, problems=[*split.problems, *rare_classes(split)])


def _for_the_gate(dataset: Dataset, live: Description, parent: Description | None) -> Dataset | None:
    """With enough validation photos that have trained neither model, if there are enough."""
    seen, shared = seen_by(dataset, live, parent), shared_classes(dataset, live)
    unseen = {sample.name for sample in dataset.splits.get("train", [])} & dataset.unvalidated - seen
    as_before = moved_to_validation(dataset, unseen)
    if as_before.fingerprint() == getattr(live.provenance, "data_fingerprint", None):
        return as_before  # so the run that made the live version can be taken further
    stated = count_boxes((s for s in dataset.splits.get("val", []) if s.name not in seen), scored_only=True)
    split = with_validation(dataset, seen, shared, ENOUGH_BOXES - sum(stated[index] for index in shared))
    return None if lack_of_evidence(split.splits.get("val", []), seen, shared) else split


def seen_by(dataset: Dataset, *models: Description | None) -> set[str]:
    """The names of the photos that trained any of them."""
    return {name for model in models if model for name in trained_on(model.provenance, dataset) or ()}


def present_names(dataset: Dataset, model: Description) -> list[str]:
    """The model's classes, by the names that --rename has given them."""
    return [dataset.renamed.get(name) or name for name in model.classes]


def shared_classes(dataset: Dataset, model: Description) -> set[int]:
    return {index for index in labels.match(present_names(dataset, model), dataset.classes) if index is not None}


def lack_of_evidence(samples: Sequence[Sample], seen: Collection[str], shared: Collection[int]) -> str | None:
    """Why these validation photos cannot tell which of two models is the better, if so."""
    unseen = [sample for sample in samples if sample.name not in seen]
    boxes = count_boxes(unseen, scored_only=True)
    counts = [boxes[index] for index in shared]
    if sum(counts) < ENOUGH_BOXES:
        found = f"the validation photos have {sum(counts)}" if samples else "too few new photos can be held out"
        return (
            f"a comparison takes {ENOUGH_BOXES} boxes of the classes that they share, on photos that have trained "
            f"neither, and {found}"
        )
    if 2 * (missing := counts.count(0)) > len(counts):
        return f"the validation photos have no box for {missing} of the {len(counts)} classes that they share"
    return None
