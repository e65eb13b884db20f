"""What becomes of an image besides its reply: the metrics, the shadow, and capture."""

from functools import partial

from app import metrics
from app.capture.recorder import Capture
from app.serving.decoding import ImagePipeline
from app.serving.memory import Memory
from app.serving.query import Upload
from app.serving.shadow import MEMORY_MIB, Shadow
from app.serving.traffic import Traffic
from app.settings import MIB, Settings
from app.versions.state import ModelState, State
from app.worker.loaded_version import LoadedVersion
from model.imaging.detections import Detections
from model.inference.filtering import Filter


class Observer:
    def __init__(self, state: State, settings: Settings) -> None:
        self.traffic = Traffic()
        self._state, self._pipeline = state, ImagePipeline(Memory(MEMORY_MIB), settings.max_megapixels)
        self._shadows: dict[str, Shadow] = {}
        self._capture = settings.capture_dir and Capture(
            settings.capture_dir,
            int(settings.capture_limit_mib * MIB),
            settings.capture_share,
            count=lambda outcome: metrics.CAPTURED.labels(outcome).inc(),
        )

    def saw(self, version: LoadedVersion, upload: Upload, found: Detections) -> None:
        """`found` is before any filter. Nothing here waits."""
        served = Filter().apply(found, version.manifest)
        metrics.saw(version.model, version.number, version.manifest.classes, served)
        keep = partial(self._keep, version, upload, found)
        keep(0)
        model = self._state.models.get(version.model)
        shadow, before = self.shadow_of(model) if model else None, self._shadows.pop(version.model, None)
        if before and before is not shadow:
            before.stop()
        if shadow:
            self._shadows[version.model] = shadow
            if shadow.live is version:
                shadow.offer(upload, served, keep)

    def shadow_of(self, model: ModelState) -> Shadow | None:
        """Its tally is empty with a new trial, and when either version has changed."""
        trial, tried = model.trial("shadow"), model.on_trial("shadow")
        if not (trial and tried and model.live) or model.live is tried:
            return None
        known = self._shadows.get(model.name)
        if known and (known.trial, known.live, known.tried) == (trial, model.live, tried):
            return known
        return Shadow(trial, model.live, tried, self.traffic, self._pipeline)

    def close(self) -> None:
        for shadow in self._shadows.values():
            shadow.stop()
        if self._capture:
            self._capture.close()

    def _keep(self, version: LoadedVersion, upload: Upload, found: Detections, disagreement: float) -> None:
        if self._capture:
            self._capture.offer(upload.data, found, version.model, version.number, version.manifest, disagreement)
