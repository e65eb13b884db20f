"""Suggestions for one folder: the default model's for the classes that it knows, until a learner has learnt them."""

import contextlib
import hashlib
import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from model import labels, runtime
from model.errors import UserError
from model.files import write_atomically
from model.imaging.detections import Detections, LabelledBox, pairwise_iou
from model.imaging.images import DecodedImage
from model.imaging.inputs import Input
from training.curation import samples
from training.curation.edits import Boxes, best_threshold, by_worth, one_for_each_object, untried_threshold
from training.curation.online import OnlineLearner
from training.curation.survey import Surveyor
from training.curation.variety import Glimpse, uncertainty
from training.datasets.records import Label, Sample
from training.methods.survey import Survey

_STEPS_A_PHOTO, _MOST_STEPS_OWED = 60, 900
_MOST_PHOTOS = 200  # that the steps show: the latest
_FIRST_PHOTOS = 3  # from which the learner takes its canvas
_ENOUGH_PHOTOS = 10  # of a class that the default model knows: from fewer, the learner finds less than it does
_SAME_OBJECT = 0.4  # an IoU
_TRIALS = 10  # photos by which the threshold is chosen
_NOTHING = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int32))


class Suggester:
    def __init__(self, root: Path) -> None:
        self._root, self._surveyor = root, Surveyor()
        self._memory = runtime.cache_folder() / "learners" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self._learner: OnlineLearner | None = None
        self._classes: list[str] = []
        self.labels: dict[str, list[Label]] = {}  # of the confirmed photos, the latest last
        self._samples: dict[str, Sample | None] = {}  # None for one that cannot be read
        self._taught: dict[str, str] = {}  # for each photo that the steps show, a digest of its labels
        self._shown = Counter[int]()  # for each slot, those of them that have a box of it
        self._learnt: set[int] = set()  # the slots that were shown before the last `settle`
        self._survey, self._surveyed = Survey(), (0, set[int]())  # of how many photos, and which slots
        self._found: dict[str, Detections] = {}  # in the photos that were not yet confirmed
        self._trials = deque[tuple[Detections, Boxes]](maxlen=_TRIALS)
        self._threshold = best_threshold([])
        self._is_stale, self._is_saved, self._owed = False, True, 0
        self.version = 0  # grows whenever the suggestions may have changed
        self.learnt = 0  # photos

    @property
    def is_warm(self) -> bool:
        return self._learner is not None

    def warm_up(self, names: Iterable[str]) -> OnlineLearner:
        """For another thread. Pass what it returns to `take_learner`."""
        if not (first := list(islice(filter(None, map(self._sample, names)), _FIRST_PHOTOS))):
            raise UserError("None of the photos can be read.")
        return OnlineLearner(self._root, first, len(self._classes))

    def take_learner(self, learner: OnlineLearner) -> None:
        """It goes on from the last session's weights, if they are still in the cache."""
        self._learner, self._taught, self._is_stale = learner, {}, True
        with (
            contextlib.suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(self._memory, "np") as file,
        ):
            slots, taught = json.loads(file.metadata()["about"])
            if self.labels and learner.resume({name: file.get_tensor(name) for name in file.keys()}, slots):  # noqa: SIM118
                self._taught, self._owed = taught, 1

    def change(self, classes: list[str], changed: Mapping[str, list[Label] | None]) -> None:
        if classes != self._classes:
            self._classes, self._is_stale, self.version = classes, True, self.version + 1
        for name, found in changed.items():
            self._is_stale |= self.labels.pop(name, None) != found
            self.labels |= {} if found is None else {name: found}

    @property
    def owed(self) -> int:
        """Steps that are still to be taken."""
        self._catch_up()
        return self._owed if self._learner and self._shown else 0

    def step(self) -> None:
        if self.owed and self._learner:
            self._owed, self._is_saved = self._owed - 1, False
            try:
                self._learner.step()
            except UserError:  # a photo has been deleted or damaged since it was read
                self._samples, self._is_stale = {}, True

    def settle(self) -> None:
        if self._learner and self._shown:
            self._learner.settle()
            self._learnt, self.learnt, self.version = set(self._shown), len(self._taught), self.version + 1

    def save(self) -> None:
        if self._learner and not self._is_saved:
            about = {"about": json.dumps([self._learner.slots, self._taught])}
            self._memory.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._memory, safetensors.numpy.save(self._learner.state(), about), durable=False)
            self._is_saved = True

    def glimpse(self, name: str) -> Glimpse:
        return self._surveyor.glimpse(self._open(name))

    def suggest(self, name: str) -> tuple[list[LabelledBox], float]:
        """The boxes, and how unsure the learner is of the photo."""
        self._catch_up()
        try:
            own = self._from_learner(name)
            sure = own.select(own.scores >= (self._threshold if self._trials else untried_threshold(own)))
            known = self._from_default_model(name, besides=sure)
        except UserError:  # the page says what is wrong with the photo
            return [], 0
        return sure.labelled(self._learner.slots if self._learner else []) + known, uncertainty(own)

    def _from_learner(self, name: str) -> Detections:
        if not (self._learner and self._learnt and (sample := self._sample(name))):
            return _NOTHING
        found = self._learner.detect(sample)
        self._found[name] = by_worth(found.select(np.isin(found.classes, list(self._learnt))))
        return self._found[name]

    def _from_default_model(self, name: str, besides: Detections) -> list[LabelledBox]:
        """Until there are classes, all that it knows."""
        model, slots = self._surveyor.model, self._learner.slots if self._learner else []
        learnt = [slots[index] for index in self._learnt if self._shown[index] >= _ENOUGH_PHOTOS]
        wanted = [each for each in self._classes or model.classes if each not in learnt]
        names = {k: each for each, k in zip(wanted, labels.match(wanted, model.classes), strict=True) if k is not None}
        if not names:
            return []
        found = self._surveyor.detect(self._open(name))
        is_new = pairwise_iou(found.boxes, besides.boxes).max(1, initial=0) < _SAME_OBJECT
        found = found.select(np.isin(found.classes, list(names)) & (found.scores >= model.threshold) & is_new)
        return one_for_each_object(found, 0.7).labelled([names.get(k, "") for k in range(len(model.classes))])

    def _catch_up(self) -> None:
        """Tell the learner of the classes and the photos as they are now."""
        if not (self._is_stale and (learner := self._learner)):
            return
        self._is_stale = False
        if not learner.name_classes(self._classes):
            self._learner, self._learnt = None, set()  # a larger one is warmed up
            return
        latest = filter(None, map(self._sample, list(self.labels)[-_MOST_PHOTOS:]))
        shown = [samples.labelled(sample, self.labels[sample.name], learner.slots) for sample in latest]
        taught = {s.name: hashlib.sha256(s.boxes.tobytes() + s.classes.tobytes()).hexdigest()[:16] for s in shown}
        changed = len({name for name, _ in taught.items() ^ self._taught.items()})
        self._taught, self._shown = taught, Counter(index for s in shown for index in set(s.classes.tolist()))
        self._learnt &= self._shown.keys()
        self._owed = min(self._owed + _STEPS_A_PHOTO * changed, _MOST_STEPS_OWED)
        if self._shown:
            learner.teach(shown, changed, self._survey_of(shown, learner.slots))
        for sample in (sample for sample in shown if sample.name in self._found):
            self._trials.append((self._found.pop(sample.name), Boxes(sample.boxes, sample.classes)))
        self._threshold = best_threshold(self._trials)

    def _survey_of(self, shown: list[Sample], slots: list[str]) -> Survey:
        """It is made again when the photos have doubled, or show other classes. One photo is not worth the wait."""
        if len(shown) > 1 and (len(shown) >= 2 * self._surveyed[0] or self._shown.keys() != self._surveyed[1]):
            self._surveyed = len(shown), set(self._shown)
            with contextlib.suppress(UserError):  # the next step meets that photo too
                self._survey = self._surveyor.survey(self._root, shown, slots)
        return self._survey

    def _sample(self, name: str) -> Sample | None:
        if name not in self._samples:
            try:
                self._samples[name] = samples.unlabelled(self._root, name)
            except UserError:
                self._samples[name] = None
        return self._samples[name]

    def _open(self, name: str) -> DecodedImage:
        return Input(name, self._root / name).open(self._surveyor.model.config.input)
