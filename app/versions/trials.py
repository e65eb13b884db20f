"""A model's canary and shadow: which versions they are, and when one has failed."""

from collections.abc import Iterator

from app.pipeline.runner import Runner
from app.versions.catalogue import Catalogue
from app.versions.loaded import LoadedVersions
from model.store.routing import ROLES, Role, Trial

_FAILURES = 3  # among a version's last images. One is not enough: an image can be at fault


class Trials:
    def __init__(self, catalogue: Catalogue, loaded: LoadedVersions) -> None:
        self._catalogue, self._loaded = catalogue, loaded
        self._dropped: dict[str, str] = {}  # a trial's id -> the reason, until the store shows it too

    def get(self, role: Role) -> Trial | None:
        trial: Trial | None = getattr(self._catalogue.routing, role)
        if trial and trial.id in self._dropped:
            return trial.model_copy(update={"dropped": self._dropped[trial.id]})
        return trial

    def versions(self) -> dict[Role, int]:
        return {role: trial.version for role in ROLES if (trial := self.get(role)) and not trial.dropped}

    def runner(self, role: Role) -> Runner | None:
        """If it is loaded, and has not failed."""
        if (trial := self.get(role)) is None or trial.dropped:
            return None
        runner = self._loaded.find(trial.version, self._catalogue.versions.get(trial.version))
        return runner if runner and not _fault(runner) else None

    def newly_failed(self) -> Iterator[tuple[Role, Trial, str]]:
        for role in ROLES:
            if (trial := self.get(role)) and not trial.dropped and (reason := self._reason(trial.version)):
                self._dropped[trial.id] = reason
                yield role, trial, reason

    def _reason(self, number: int) -> str | None:
        faults = (_fault(runner) for runner in self._loaded.runners if runner.version == number)
        return self._catalogue.refusals.confirmed(number) or next(filter(None, faults), None)


def _fault(runner: Runner) -> str | None:
    if runner.failure:
        return f"Its worker cannot be restarted. {runner.failure}"
    errors = [error for error in runner.recent if error]
    if len(errors) >= _FAILURES:
        return f"It failed on {len(errors)} of its last {len(runner.recent)} images. {errors[-1]}"
    return None
