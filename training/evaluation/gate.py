"""Whether a new model may replace the live one."""

from collections.abc import Sequence

from model import labels
from model.errors import UserError
from model.inference.backend import Backend
from model.inference.loading import load
from model.store.manifest import BadVersionError, Manifest, verify
from model.store.versions import Store
from training.console import say
from training.datasets.records import Dataset, Sample
from training.evaluation import stored_version
from training.evaluation.scores import Scores, score


class NotPublishedError(UserError):
    exit_code = 3


def users_own_version(store: Store) -> int | None:
    """A version that the demo must not displace. One that cannot be read may be the user's, too."""
    for version in reversed(store.versions()):
        try:
            if store.manifest(version).provenance.origin not in ("bundled", "demo"):
                return version
        except BadVersionError:
            return version
    return None


class Gate:
    """Compares with the version that a service would serve: the pinned one, or else the newest that loads."""

    def __init__(self, store: Store, dataset: Dataset, samples: Sequence[Sample]) -> None:
        self._store, self._dataset, self._samples = store, dataset, samples
        self._loaded: dict[int, tuple[Manifest, Backend] | None] = {}
        self._scores: dict[int, Scores] = {}

    def live(self) -> tuple[int, Manifest] | None:
        pinned = self._store.pinned()
        for version in [*([pinned] if pinned else []), *reversed(self._store.versions())]:
            if version not in self._loaded:
                self._loaded[version] = self._load(version)
            if loaded := self._loaded[version]:
                return version, loaded[0]
        return None

    def _load(self, version: int) -> tuple[Manifest, Backend] | None:
        try:
            manifest = verify(folder := self._store.path(version))
            return manifest, load(folder, manifest).backend
        except BadVersionError as error:
            say(f"Version {version} would not be served, so it is not compared with. {error}")
            return None

    def score_ahead(self) -> None:
        """Score the live version now, so that a time limit has counted it."""
        if (live := self.live()) and self._shared(live[1]):
            self._score(*live)

    def objection(self, classes: Sequence[str], new: Scores, tolerance: float) -> str | None:
        """Why a model with `classes` is too much worse than the live one on the labelled classes of both, if it is."""
        if (live := self.live()) is None:
            return None
        version, manifest = live
        shared = {name: ap50 for name in self._shared(manifest) if (ap50 := new.classes[name].ap50) is not None}
        kept = [name for name in manifest.classes if labels.find(name, classes) is not None]
        if unscored := sum(labels.find(name, self._dataset.classes) is None for name in kept):
            say(f"{unscored} classes of the live version {version} are kept. This data has no labels to score them by.")
        if not shared:
            say(f"The live version {version} shares no scored class with this data, so the two are not compared.")
            return None
        old = self._score(*live)
        ours, theirs = sum(shared.values()) / len(shared), sum(old.classes[n].ap50 or 0 for n in shared) / len(shared)
        comparison = f"mAP@0.5 is {ours:.3f} against {theirs:.3f} for the live version {version}"
        comparison += f", on {len(shared)} shared classes"
        if ours < theirs - tolerance:
            return f"it is worse by more than the tolerance of {tolerance:g}: {comparison}"
        say(f"{comparison}.")
        return None

    def _shared(self, manifest: Manifest) -> list[str]:
        names = self._dataset.classes
        return [name for name, k in zip(names, labels.match(names, manifest.classes), strict=True) if k is not None]

    def _score(self, version: int, manifest: Manifest) -> Scores:
        if version not in self._scores and (loaded := self._loaded[version]):
            title, dataset = f"Scoring the live version {version}", self._dataset
            found = stored_version.predict(
                loaded[1], manifest.config.input, manifest.classes, dataset, self._samples, title
            )
            self._scores[version] = score(self._samples, found, dataset.classes)
        return self._scores[version]


def mention_dropped_classes(live: tuple[int, Manifest] | None, classes: Sequence[str]) -> None:
    if live and (dropped := [name for name in live[1].classes if labels.find(name, classes) is None]):
        say(
            f"The new model does not know {len(dropped)} classes of the live version {live[0]}: "
            f"{', '.join(dropped[:8])}{', ...' if len(dropped) > 8 else ''}. To keep them, train with --init and "
            "--keep-classes; to serve both models, with --name."
        )
