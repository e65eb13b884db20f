"""An image and its detections as the two files that LabelMe edits in place."""

import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

from app.capture.sampling import Candidate
from model.imaging import images, saving
from model.imaging.images import DecodedImage
from model.inference.filtering import Filter

MAX_DECODING_BYTES = 256 << 20


def decode(data: bytes, scale: Callable[[int, int], float] | None = None) -> DecodedImage:
    image = images.EncodedImage(data)
    if scale:
        image.reduce(scale)
    if image.peak_bytes() > MAX_DECODING_BYTES:
        raise images.ImageTooLargeError("takes too much memory to be captured.")
    return image.decode()


def files(candidate: Candidate, preview: DecodedImage) -> dict[str, bytes]:
    """Name -> content, the image first. `preview` is the image decoded at any size."""
    stem = f"{datetime.fromtimestamp(candidate.time, UTC):%Y%m%d-%H%M%S}-v{candidate.version}-{uuid.uuid4().hex[:8]}"
    suffix, image = _pixels_only(candidate.data, preview)
    found = Filter().apply(candidate.found, candidate.description)
    shapes: list[dict[str, object]] = [
        {
            "label": candidate.description.classes[index],
            "points": [[xmin, ymin], [xmax, ymax]],
            "group_id": None,
            "description": f"score {score:.2f}",
            "shape_type": "rectangle",
            "flags": {},
        }
        for (xmin, ymin, xmax, ymax), score, index in zip(
            found.boxes.astype(float).round(2).tolist(), found.scores, found.classes, strict=True
        )
        if xmax > xmin and ymax > ymin
    ]
    labels = {
        "version": "5.0.0",  # of LabelMe
        "flags": {},
        "shapes": shapes,
        "imagePath": stem + suffix,
        "imageData": None,
        "imageHeight": preview.height,
        "imageWidth": preview.width,
        "capture": {  # LabelMe keeps fields that it does not know
            "format": 1,
            "model": candidate.model,
            "model_version": candidate.version,
            "uncertainty": round(candidate.uncertainty, 3),
            "disagreement": round(candidate.disagreement, 3),
        },
    }
    return {stem + suffix: image, f"{stem}.json": json.dumps(labels).encode()}


def _pixels_only(data: bytes, preview: DecodedImage) -> tuple[str, bytes]:
    """Encoded anew, since a place or a name can be anywhere in a file: EXIF, XMP, a comment, a clip after its end."""
    picture = preview if preview.pixels.size == (preview.width, preview.height) else decode(data)
    return saving.encoded(picture.pixels, 95, picture.is_lossless)
