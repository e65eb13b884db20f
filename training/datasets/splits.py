"""Photos that are in two of a dataset's splits."""

import dataclasses
import itertools

from training.datasets.copies import Copies
from training.datasets.records import SPLITS, Dataset, Problem


def settle(dataset: Dataset) -> Dataset:
    """A photo that is in both `train` and `val` stays in `train`."""
    copies = Copies(dataset.root)
    splits = dict(dataset.splits)
    problems: dict[str, Problem] = {}
    for earlier, later in itertools.combinations(SPLITS, 2):
        left_out = set()
        for sample, original, is_copy in copies.between(splits.get(earlier, []), splits.get(later, [])):
            message = f"{'' if is_copy else 'nearly '}the same picture is in {earlier} as {original.name}"
            if is_copy and later == "val":
                left_out.add(sample.name)
                message += ", so it is left out of val."
            else:
                message += f". That flatters the score on {later}; remove one."
            problems.setdefault(sample.name, Problem("duplicate", sample.name, None, message, sample.name))
        splits[later] = [sample for sample in splits.get(later, []) if sample.name not in left_out]
    dataset = dataclasses.replace(
        dataset, splits={k: v for k, v in splits.items() if v}, problems=[*dataset.problems, *problems.values()]
    )
    if "val" not in dataset.splits:
        dataset.unvalidated = frozenset(sample.name for sample in splits.get("train", []))
    return dataset
