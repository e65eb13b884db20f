"""A request's whole way, behind every route."""

from app.errors import ServiceError
from app.serving.decoding import ImagePipeline
from app.serving.observer import Observer
from app.serving.query import Answer, Query
from app.versions import lookup
from app.versions.state import State
from model.imaging.inputs import Input
from model.inference.filtering import Filter, UnknownLabelError
from model.inference.prediction import Prediction
from model.store.manifest import Manifest, NoMasksError

_SECONDS_PER_TILE = 2


class Serving:
    def __init__(self, state: State, pipeline: ImagePipeline, observer: Observer) -> None:
        self._state, self._pipeline, self._observer = state, pipeline, observer

    async def detect(self, query: Query) -> Answer:
        version = lookup.choose(self._state, query.address)
        manifest, admission, deadline = version.manifest, version.admission, query.deadline
        _check(query.filter, manifest)
        with (
            version.lease(),
            self._observer.traffic.request(),
            admission.admit(len(query.uploads), deadline.left) as job,
        ):
            images = await self._pipeline.open(query.uploads, version.input)
            tiles = sum(image.tiles for image in images)
            if tiles:
                deadline.extend(_SECONDS_PER_TILE * tiles)
            admission.resize(job, len(images) + tiles, deadline.left)
            results = await self._pipeline.detect(images, version, job, query.filter.mask_choice(manifest))

        predictions = []
        for upload, (width, height, found) in zip(query.uploads, results, strict=True):
            self._observer.saw(version, upload, found)
            wanted = query.filter.apply(found, manifest)
            predictions.append(Prediction.of(Input(*upload), width, height, wanted, manifest.classes))
        notes = [f"Image {n} {note}" for n, image in enumerate(images, 1) for note in image.notes]
        return Answer(version.model, version.number, manifest.classes, predictions, notes)

    async def annotate(self, query: Query) -> tuple[Answer, bytes]:
        """Also its one image at full size as a JPEG, with the detections drawn."""
        (upload,) = query.uploads
        image = await self._pipeline.open_for_drawing(upload)  # first, so that one that cannot fit costs no inference
        answer = await self.detect(query)
        with self._observer.traffic.request():
            return answer, await self._pipeline.draw(image, answer.predictions[0].detections, answer.classes)


def _check(wanted: Filter, manifest: Manifest) -> None:
    """So that a misspelt class, or a model without masks, costs no inference."""
    try:
        wanted.check(manifest)
    except (UnknownLabelError, NoMasksError) as error:
        raise ServiceError(422, str(error)) from None
