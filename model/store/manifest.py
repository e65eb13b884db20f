"""What a version says about itself, and the check that its files are whole."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from model.config import DetectorConfig, Shape
from model.errors import UserError
from model.files import sha256

FORMAT = 4
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"  # in format 1
VARIABLES = "variables/variables.data-00000-of-00001"
SELF_TEST_IMAGE = "self-test.png"
ONNX_FILES = {"float32": "model.onnx", "int8": "model-int8.onnx"}  # an older version may have neither
MASK_FILES = {"float32": "masks.onnx", "int8": "masks-int8.onnx"}  # beside those, if it has a mask head
SCORE_EDGES = tuple(tenth / 10 for tenth in range(1, 11))
_REQUIRED = ("saved_model.pb", SELF_TEST_IMAGE)

Origin = Literal["trained", "converted", "bundled", "demo"]


class BadVersionError(UserError):
    pass


class UnreadableVersionError(BadVersionError):
    """Reading failed, which says nothing about the files: another try may work."""


class NoMasksError(UserError):
    pass


class Expected(BaseModel):
    """A detection on the self-test image."""

    box: tuple[float, float, float, float]
    score: float
    class_index: int


class Provenance(BaseModel, extra="allow"):
    origin: Origin
    preset: str
    trained_on: list[str] = []  # each training photo's `short_digest`

    def has_trained_on(self, digest: str) -> bool:
        return short_digest(digest) in self._trained_on

    @cached_property
    def _trained_on(self) -> frozenset[str]:
        return frozenset(self.trained_on)


def short_digest(digest: str) -> str:
    """Enough of a photo's SHA-256 to know it again."""
    return digest[:12]


class Profile(BaseModel):
    """What a version found in its validation images, at the recommended thresholds."""

    images: int
    empty_share: float
    detections_per_image: dict[str, float]  # by class
    score_shares: list[float]  # of the detections, up to each of `SCORE_EDGES`


class Description(BaseModel):
    """The part of a manifest that is known before the export."""

    classes: list[str] = Field(min_length=1)
    config: DetectorConfig
    threshold: float = Field(ge=0, le=1)
    class_thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}  # for the classes that have their own
    metrics: dict[str, Any] = {}
    profile: Profile | None = None
    provenance: Provenance

    @property
    def has_masks(self) -> bool:
        return self.config.masks

    def require_masks(self) -> None:
        if not self.has_masks:
            raise NoMasksError(
                "This model gives no masks. Those that are trained with the `default` preset do, and "
                "`rcnn-serve store optimize` adds them to one from an earlier release."
            )

    def thresholds(self) -> list[float]:
        """The recommended threshold of each class, by class number."""
        return [self.class_thresholds.get(name, self.threshold) for name in self.classes]


class StoredTensor(BaseModel):
    """Where a float32 tensor lies in the SavedModel's variables."""

    offset: int = Field(ge=0)
    shape: tuple[int, ...]

    @property
    def length(self) -> int:
        return 4 * math.prod(self.shape)


class Int8(BaseModel):
    """How the int8 graph fared when the version was made."""

    verdict: str  # why it was kept or left out, as a sentence
    agreement: float | None = None  # with float32's detections, up to 1
    scores: dict[str, dict[str, float | None]] = {}  # where it was scored too: "float32", "int8" -> "map50", "map"
    self_test: list[Expected] = []


class Manifest(Description):
    format: int
    input_shapes: list[Shape] = Field(min_length=1)
    self_test: list[Expected]
    int8: Int8 | None = None
    tensors: dict[str, StoredTensor] = {}  # by the weight's name
    files: dict[str, str]  # path in the version -> SHA-256


def read_manifest(folder: Path) -> Manifest:
    try:
        text = (folder / MANIFEST).read_bytes()
        found = json.loads(text).get("format")
    except FileNotFoundError:
        raise BadVersionError(f"{MANIFEST} is missing: this is not a model version, or not all of one.") from None
    except OSError as error:
        raise UnreadableVersionError(f"{MANIFEST} cannot be read: {error.strerror}.") from error
    except (ValueError, AttributeError, RecursionError) as error:
        raise BadVersionError(f"{MANIFEST} is truncated or not a JSON object ({error}).") from error
    if isinstance(found, int) and found > FORMAT:
        raise BadVersionError(
            f"It has format {found}, and this release reads up to format {FORMAT}. Upgrade rcnn-serve."
        )
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadVersionError(f"{MANIFEST}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error


def verify(folder: Path) -> Manifest:
    """The manifest, once every file matches its checksum."""
    manifest = read_manifest(folder)
    for name in _REQUIRED:
        if name not in manifest.files:
            raise BadVersionError(f"{MANIFEST} has no checksum for {name}.")
    for name, expected in manifest.files.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise BadVersionError(f"{MANIFEST} lists {name}, which is outside the version.")
        try:
            if not (folder / name).is_file():
                raise BadVersionError(f"{name} is missing: the copy is not complete.")
            actual = sha256(folder / name)
        except OSError as error:
            raise UnreadableVersionError(f"{name} cannot be read: {error.strerror}.") from error
        if actual != expected:
            raise BadVersionError(
                f"{name} does not match its checksum: it is truncated, corrupt or still being copied."
            )
    return manifest
