"""Publishing a trained model, if its scores show that it may replace the live one."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from model import labels
from model.imaging.detections import Detections
from model.inference import loading
from model.store import replacement
from model.store.live import HeldBackError, Live, is_users, labels_lost
from model.store.manifest import BadVersionError, Manifest, read_manifest
from model.store.versions import StoredModel
from training.console import say
from training.datasets.records import Dataset, Sample
from training.evaluation import stored_version
from training.evaluation.scores import score
from training.evaluation.split import lack_of_evidence, present_names, seen_by, shared_classes

_NEXT_TO_NOTHING = 0.05  # mAP@0.5
_OTHER_CLASSES = f"{replacement.OR_BY_NAME} To keep the live version's classes, train with --init and --keep-classes."
_MORE_PHOTOS = "More labelled photos that the live version has not trained on give a surer comparison."


class NotPublishedError(HeldBackError):
    """The run has trained its model, which stays in the run folder."""


@dataclass
class Gate:
    """Compares with the version that a service would serve. Without evidence, only the default model is replaced."""

    store: StoredModel
    dataset: Dataset
    samples: Sequence[Sample]  # the run's validation photos
    tolerance: float = 0.01  # the mAP@0.5 that may be lost
    force: bool = False
    kept_from: str | None = None  # the digest of the weights whose classes the new model keeps
    _found: dict[int, tuple[Manifest, list[Detections]] | None] = field(default_factory=dict, init=False)

    def announce(self, classes: Sequence[str]) -> None:
        """Before the training, say what is known by then to keep a model with these classes from being published."""
        if self.force or not (incumbent := replacement.incumbent(self.store)):
            return
        version, live = incumbent
        objection, way_on = self._lacking(classes), _OTHER_CLASSES
        if live and not objection:
            if lost := labels_lost(live, classes) if is_users(live) else "":
                say(f"Once it is published, clients can no longer ask for: {lost}.")
            objection = self._doubt(Live(version, live), seen_by(self.dataset, live))
            way_on = _MORE_PHOTOS
        if objection:
            say(f"A model trained on this data is published only with --force: {objection}.\n{way_on}")

    def score_ahead(self) -> None:
        """Run the live version now, so that a time limit has counted it."""
        if not self.force:
            self._served()

    def publish(self, export: Path, results: Sequence[Detections], further: str = "") -> int | None:
        """The number of the version in `export`, which found `results` in the samples. None for a demo that stays.

        `further` tells the user how to train it further.
        """
        new, folder = read_manifest(export), shlex.quote(str(export))
        is_demo = new.provenance.origin == "demo"

        def approve() -> None:
            lacking = replacement.objection(self.store, new.classes, "demo") if is_demo else self._lacking(new.classes)
            if not (objection := lacking or (None if is_demo else self._objection(new, results))):
                return
            replacement.record_refusal(export, None if lacking else objection)
            ways_on = [
                *([_OTHER_CLASSES] if lacking else [further, _MORE_PHOTOS]),
                f"To publish it anyway: {self.store.command(f'add {folder} --force')}",
                "Or run again with --force.",
            ]
            if is_demo:
                ways_on = [f"To try it: rcnn-serve predict PHOTO --model {folder}"]
            raise NotPublishedError("\n".join(filter(None, [f"The model is not published: {objection}.", *ways_on])))

        try:
            return self.store.publish(export, approve if is_demo or not self.force else None)
        except NotPublishedError as error:
            if not is_demo:
                raise
            say(str(error))
            return None

    def _lacking(self, classes: Sequence[str]) -> str | None:
        """A class that the user has renamed or dropped is not missed."""
        given_up = [name for name in self.dataset.renamed if labels.find(name, classes) is None]
        return replacement.objection(self.store, [*classes, *given_up], "trained")

    def _doubt(self, live: Live, seen: set[str]) -> str | None:
        """Why the user's live version cannot be compared with."""
        shared = shared_classes(self.dataset, live.manifest)
        if not is_users(live.manifest) or (not shared and self.kept_from in live.manifest.files.values()):
            return None  # in the latter case, the live version's own layers find all its classes
        lack = lack_of_evidence(self.samples, seen, shared)
        return lack and _too_little(live.version, lack)

    def _objection(self, new: Manifest, results: Sequence[Detections]) -> str | None:
        """Why the new model is not known to be as good as the live one, if it is not."""
        if (served := self._served()) is None:
            broken = replacement.incumbent(self.store)
            if broken and is_users(broken[1]):
                return f"the live version {broken[0]} is broken, so the two cannot be compared"
            return None
        live, found = served
        names = present_names(self.dataset, live.manifest)
        kept = [name for name in names if labels.find(name, new.classes) is not None]
        if unscored := sum(labels.find(name, self.dataset.classes) is None for name in kept):
            say(f"{unscored} classes of the live version {live.version} are kept. This data has no labels for them.")
        seen, shared = seen_by(self.dataset, live.manifest, new), shared_classes(self.dataset, live.manifest)
        if lack_of_evidence(self.samples, seen, shared):
            return self._doubt(live, seen)

        fair = [n for n, sample in enumerate(self.samples) if sample.name not in seen]
        both = []
        for each in (results, found):
            scores = score([self.samples[n] for n in fair], [each[n] for n in fair], self.dataset.classes)
            both.append([s.ap50 for k, s in enumerate(scores.classes.values()) if k in shared and s.ap50 is not None])
        ours, theirs = (sum(each) / len(each) for each in both)
        comparison = (
            f"mAP@0.5 is {ours:.3f} against {theirs:.3f} for the live version {live.version}, "
            f"on {len(both[0])} shared classes and {len(fair)} photos that trained neither"
        )
        if ours < theirs - self.tolerance:
            return f"it is worse by more than the tolerance of {self.tolerance:g}: {comparison}"
        say(f"{comparison}.")
        if max(ours, theirs) < _NEXT_TO_NOTHING and is_users(live.manifest):
            return _too_little(live.version, "neither finds the validation photos' objects")
        return None

    def _served(self) -> tuple[Live, list[Detections]] | None:
        """The version that a service would serve, and what it finds in the samples."""
        for version in replacement.at_stake(self.store):
            if version not in self._found:
                self._found[version] = self._run(version)
            if found := self._found[version]:
                return Live(version, found[0]), found[1]
        return None

    def _run(self, version: int) -> tuple[Manifest, list[Detections]] | None:
        try:
            manifest = self.store.checked(version)
            backend = loading.fastest(self.store.path(version), manifest).backend
        except BadVersionError as error:
            say(f"Version {version} would not be served, so it is not compared with. {error}")
            return None
        if lack_of_evidence(self.samples, (), shared_classes(self.dataset, manifest)):
            return manifest, []
        names, title = present_names(self.dataset, manifest), f"Scoring the live version {version}"
        return manifest, stored_version.predict(
            backend, manifest.config.input, names, self.dataset, self.samples, title
        )


def _too_little(version: int, cause: str) -> str:
    return f"there is too little evidence that it is as good as the live version {version}, since {cause}"
