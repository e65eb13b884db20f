"""What becomes of an image besides its reply: the metrics, the shadow, and capture."""

from functools import partial

from app import metrics
from app.capture.recorder import Capture
from app.pipeline.memory import Memory
from app.pipeline.runner import Runner
from app.pipeline.ticket import Upload
from app.pipeline.traffic import Traffic
from app.settings import MIB, Settings
from app.versions.served_model import ServedModel
from app.versions.shadow import MEMORY_MIB, Shadow
from model.imaging.detections import Detections
from model.inference.filtering import Filter


class Observer:
    def __init__(self, settings: Settings) -> None:
        self.traffic = Traffic()
        self._settings, self._memory = settings, Memory(MEMORY_MIB)
        self._shadows: dict[str, Shadow] = {}
        self._capture = settings.capture_dir and Capture(
            settings.capture_dir,
            int(settings.capture_limit_mib * MIB),
            settings.capture_share,
            count=lambda outcome: metrics.CAPTURED.labels(outcome).inc(),
        )

    def saw(self, model: ServedModel, runner: Runner, upload: Upload, found: Detections) -> None:
        """`found` is before any filter. Nothing here waits."""
        served = Filter().apply(found, runner.manifest)
        metrics.saw(model.name, runner.version, runner.manifest.classes, served)
        keep = partial(self._keep, runner, upload, found)
        keep(0)
        if (shadow := self.shadow_of(model)) and shadow.live is runner:
            shadow.offer(upload, served, keep)

    def shadow_of(self, model: ServedModel) -> Shadow | None:
        """The tally begins again with a new trial, or when either version changes."""
        trial, runner, shadow = model.trials.get("shadow"), model.trials.runner("shadow"), self._shadows.get(model.name)
        if shadow and (shadow.trial, shadow.live, shadow.runner) != (trial, model.live, runner):
            self._shadows.pop(model.name).stop()
        if trial and runner and model.live and model.live is not runner and model.name not in self._shadows:
            self._shadows[model.name] = Shadow(trial, model.live, runner, self.traffic, self._memory, self._settings)
        return self._shadows.get(model.name)

    def close(self) -> None:
        for shadow in self._shadows.values():
            shadow.stop()
        if self._capture:
            self._capture.close()

    def _keep(self, runner: Runner, upload: Upload, found: Detections, disagreement: float) -> None:
        if self._capture:
            self._capture.offer(upload.data, found, runner.model, runner.version, runner.manifest, disagreement)
