"""What a user can ask of a run. Each field is a flag of the command, and a keyword of `train`."""

import argparse
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from model.errors import UserError
from model.presets import PRESETS
from model.runtime import cache_folder
from model.store.arguments import default_location
from model.store.versions import DEFAULT_NAME
from training.datasets.arguments import add_data_arguments

Number = TypeVar("Number", int, float)


def bounded(kind: type[Number], least: float, most: float = math.inf) -> Callable[[str], Number]:
    """A flag's type, for the other commands."""

    def parse(text: str) -> Number:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value)):
            limit = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"must be {limit}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in its message
    return parse


def _flag(metavar: str | None = None, description: str | None = None, default: Any = None, **rules: Any) -> Any:
    factory = default if callable(default) else lambda: default
    return Field(default_factory=factory, title=metavar, description=description, **rules)


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ModelOptions(_Group):
    """The model and its schedule. What is not given follows the preset and the data."""

    preset: Literal[*PRESETS] | None = _flag(None, "default: `default`, or that of --init")  # type: ignore[valid-type]
    init: Path | None = _flag("VERSION_DIR", "continue from a stored version")
    keep_classes: bool = _flag(None, "add the data's classes to those of --init, or of the default model", False)
    trunk_weights: Path | None = _flag("FILE", "a safetensors file to use instead of the preset's trunk")
    roi_pool: Literal["max", "align"] | None = _flag()
    unfreeze: bool = _flag(None, "also train the later stages of a frozen trunk", False)
    encoder: bool | None = _flag(None, "DETR's encoder, on top of the default trunk")
    dinov2: bool | None = _flag(None, "DINOv2's features, beside the default trunk's")
    image_size: int | None = _flag("N", "the input's long side", ge=64, le=4096)
    stride: Literal[8, 16] | None = _flag(None, "of the neck's map")
    anchor_sizes: tuple[Annotated[float, Field(ge=2)], ...] | None = _flag("PX")
    tile: bool | None = _flag(None, "train and detect on overlapping crops")
    tile_scale: float | None = _flag("X", "network pixels per image pixel in a tile", ge=0.01, le=4)
    epochs: int | None = _flag("N", "default: more for smaller datasets", ge=1)
    steps: int | None = _flag("N", "instead of --epochs", ge=1)
    batch_size: int | None = _flag("N", "over all devices", ge=1)
    learning_rate: float | None = _flag("X", "at its peak", ge=0)
    no_flip: bool = _flag(None, "for text, and for classes that tell left from right", False)
    seed: int = _flag("N", None, 0, ge=0, lt=2**31)
    patience: int | None = _flag(
        "N",
        "stop after N evaluations without a gain (0: never; default: half of them, given 30 validation boxes)",
        ge=0,
    )
    time_limit: float | None = _flag("MINUTES", "for the whole command; the schedule is fitted to it", ge=0)


class OutputOptions(_Group):
    """Where a run writes, and how often."""

    store: str | Path = _flag(
        "DIR|URL",
        "where to publish: a folder, s3://... or gs://... (default: $DETECTOR_STORE or model-store)",
        default_location,
    )
    name: str | None = _flag("NAME", f"the model's name in the store (default: {DEFAULT_NAME})")
    run_dir: Path | None = _flag("DIR", "an unfinished run there is resumed (default: runs/<data>-<preset>)")
    log_every: int | None = _flag("STEPS", "default: a hundredth of the run, 50 at most", ge=1)
    checkpoint_every: int | None = _flag("STEPS", "default: a tenth of the run, 2000 at most", ge=1)
    eval_every: int | None = _flag("STEPS", "default: at every checkpoint, or less often for a large val", ge=1)
    summaries: tuple[Literal["weights", "filters", "activations"], ...] = _flag(None, "more for TensorBoard", ())
    force: bool = _flag(
        None, "publish even if it lacks classes of the live version, or is not shown to be as good", False
    )
    tolerance: float = _flag("X", "mAP@0.5 that may be lost (default: 0.01)", 0.01, ge=0, le=1)


class DeviceOptions(_Group):
    """The machine."""

    device: Literal["auto", "cpu", "gpu"] = _flag(default="auto")
    precision: Literal["auto", "float32", "mixed"] = _flag(None, "auto: bfloat16 on GPUs that have it", "auto")
    cache_dir: Path = _flag("DIR", "for a frozen trunk's features", lambda: cache_folder() / "features")
    no_cache: bool = _flag(None, "compute those features at every step", False)
    input_timeout: float = _flag("SECONDS", "for a batch (default: 300)", 300, ge=0.1)


_GROUPS = ModelOptions, OutputOptions, DeviceOptions
NAMES = frozenset(name for group in _GROUPS for name in group.model_fields)


class Options(NamedTuple):
    model: ModelOptions
    output: OutputOptions
    machine: DeviceOptions

    @classmethod
    def of(cls, given: Mapping[str, Any], spell: Callable[[str], str] = str) -> "Options":
        """From those of `given` that are among the `NAMES`, and not None. `spell` names one as the user does."""
        values = {name: value for name, value in given.items() if value is not None}
        try:
            return cls(ModelOptions(**values), OutputOptions(**values), DeviceOptions(**values))
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"{spell(str(first['loc'][0]))}: {first['msg']}, not {first['input']!r}.") from None


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def run_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train a Faster R-CNN and publish it.")
    add_data_arguments(parser, required=False)
    for group in _GROUPS:
        add_flags(parser, group, group.model_fields)
    return parser


def add_flags(parser: argparse.ArgumentParser, group: type[_Group], names: Iterable[str]) -> None:
    add = parser.add_argument_group(group.__doc__).add_argument
    for name in names:
        field = group.model_fields[name]
        add(flag_of(name), help=field.description, **_shape(field.annotation, field.title))


def _shape(kind: Any, metavar: str | None) -> dict[str, Any]:
    """How argparse takes a value of this type. The groups check it."""
    if kind in (bool, bool | None):
        return {"action": "store_true" if kind is bool else argparse.BooleanOptionalAction}
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part is not NoneType]
    if origin is Literal:
        return {"choices": parts, "type": type(parts[0])}
    if origin in (tuple, Union, UnionType):
        return _shape(parts[0], metavar) | ({"nargs": "+"} if origin is tuple else {})
    return {"metavar": metavar}
