"""The steps of `pick`: look at every photo, shortlist by variety, and let a model say which it is unsure of."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from model import runtime
from model.imaging.images import ImageError
from model.imaging.inputs import Input
from training.console import Bar, say
from training.curation.edits import one_for_each_object
from training.curation.quick_model import QuickModel
from training.curation.samples import unlabelled
from training.curation.survey import Surveyor
from training.curation.variety import Glimpse, Variety, uncertainty
from training.datasets.records import Dataset
from training.options import ModelOptions


class Picker:
    def __init__(self, labelled: Dataset | None) -> None:
        self._labelled, self._surveyor, self._variety = labelled, Surveyor(), Variety()
        # No path holds a zero, so these names are no candidate's.
        known = [Input(f"\0{s.name}", labelled.root / s.name) for s in labelled.samples] if labelled else []
        self._taken = {each.name for each in known}
        if known:
            self.survey(known, len(known))

    def survey(self, inputs: Iterable[Input], count: int | None) -> None:
        def look(each: Input) -> Glimpse | None:
            try:
                return self._surveyor.glimpse(each.open(self._surveyor.model.config.input))
            except ImageError as error:
                say(f"Left out: {each.name} {error}")
                return None

        inputs, threads, done = iter(inputs), runtime.usable_cores(), 0
        with ThreadPoolExecutor(threads) as pool, Bar("Looking", count or 0) as bar:
            while chunk := list(islice(inputs, 4 * threads)):  # a video's frames are large, so few wait
                bar.end_at(count or (done := done + len(chunk)) + 1)
                for each, glimpse in zip(chunk, pool.map(look, chunk), strict=True):
                    self._variety.glimpses |= {each.name: glimpse} if glimpse else {}
                    bar.advance()

    def most_varied(self, count: int) -> list[str]:
        return list(islice(self._variety.order(self._taken, self._variety.glimpses), count))

    def least_sure(self, shortlist: Mapping[str, Path], count: int) -> list[str]:
        """Of the photos with these names and files."""
        if not (self._labelled and len(shortlist) > count):
            return list(shortlist)
        model = QuickModel(self._labelled, ModelOptions())
        with Bar("Training", model.steps) as bar:
            model.fit(self._labelled.samples, bar)
        samples = {name: unlabelled(Path(), str(path.absolute())) for name, path in shortlist.items()}
        model.cache(list(samples.values()))
        unsure = {name: uncertainty(one_for_each_object(model.detect(sample))) for name, sample in samples.items()}
        return list(islice(self._variety.order(self._taken, shortlist, unsure), count))
