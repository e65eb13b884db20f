"""Whether a new model may replace the live one."""

from collections.abc import Sequence

from model.errors import UserError
from model.store.manifest import BadVersionError, read_manifest
from model.store.versions import Store
from training.console import Bar, say
from training.datasets.records import Dataset, Sample
from training.evaluation import stored_version
from training.evaluation.scores import Scores, score


class NotPublishedError(UserError):
    exit_code = 3


def users_own_version(store: Store) -> int | None:
    """A version that the demo must not displace. One that cannot be read may be the user's, too."""
    for version in reversed(store.versions()):
        try:
            if read_manifest(store.path(version)).provenance.origin not in ("bundled", "demo"):
                return version
        except BadVersionError:
            return version
    return None


def objection(store: Store, dataset: Dataset, samples: Sequence[Sample], new: Scores, tolerance: float) -> str | None:
    """Why the new model is too much worse than the live one on the classes that they share, if it is."""
    live = store.live()
    if live is None:
        return None
    version, manifest = live
    shared = {name: s.ap50 for name, s in new.classes.items() if name in manifest.classes and s.ap50 is not None}
    if not shared:
        say(f"The live version {version} shares no scored class with this data, so the two are not compared.")
        return None
    try:
        with Bar(f"Scoring the live version {version}", len(samples)) as bar:
            results = stored_version.predict(store.path(version), manifest, dataset, samples, bar.advance)
    except BadVersionError as error:
        say(f"Version {version} cannot be compared with. {error}")
        return None
    old = score(samples, results, dataset.classes)
    ours, theirs = sum(shared.values()) / len(shared), sum(old.classes[name].ap50 or 0 for name in shared) / len(shared)
    comparison = (
        f"mAP@0.5 is {ours:.3f} against {theirs:.3f} for the live version {version}, on {len(shared)} shared classes"
    )
    if ours < theirs - tolerance:
        return f"it is worse by more than the tolerance of {tolerance:g}: {comparison}"
    say(f"{comparison}.")
    return None
