"""Every setting is a flag (`--max-batch`) and an environment variable (`DETECTOR_MAX_BATCH`). Flags win."""

import argparse
import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, CliSettingsSource, SettingsConfigDict

from model.errors import UserError
from model.inference.backend import DEFAULT_BATCH, BackendChoice, DeviceChoice, PrecisionChoice
from model.inference.sizes import LARGEST, SMALLEST, checked_size
from model.store.versions import DEFAULT_STORE

MIB = 1 << 20

_PREFIX = "DETECTOR_"
_OTHER_VARIABLES = ("WEIGHTS_DIR",)  # which `model` reads
# What Kubernetes sets in every pod for a Service named "detector" or "detector-...". Matches NAME=value.
_SERVICE_LINK = re.compile(
    r"DETECTOR_(\w+_)?(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?=|PORT=(tcp|udp|sctp)://)"
)


class _Flags(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="0 takes a free one")
    allow_no_key: bool = Field(False, description="let other machines use the service although it has no API key")
    published_on: str | None = Field(None, description="in a container: the host's address that its port is bound to")
    store: Annotated[str, BeforeValidator(str)] = Field(
        str(DEFAULT_STORE), description="the model store: a folder, s3://... or gs://..."
    )
    device: DeviceChoice = Field("auto", description="auto takes a GPU while there is one that works")
    backend: BackendChoice = Field("auto", description="auto is onnx on a CPU, if the version has such a graph")
    precision: PrecisionChoice = Field("auto", description="auto is int8 on a CPU, if it passes its self-test")
    image_size: Annotated[int, AfterValidator(checked_size)] | None = Field(
        None, description=f"the long side of the input, {SMALLEST} to {LARGEST}; default: the version's own"
    )
    default_model: bool = Field(True, description="serve the bundled model when the store is empty")
    default_model_dir: Path | None = Field(None, description="a built copy of it, from `python -m model.bundled`")
    poll_seconds: float = Field(1, gt=0, description="between looks at the store")
    max_loaded_versions: int = Field(6, ge=1, description="of all models together; a swap holds one more for a moment")

    max_batch: int | None = Field(
        None, ge=1, le=256, description="images per model call; {cpu} on a CPU, {gpu} on a GPU".format(**DEFAULT_BATCH)
    )
    batch_wait_ms: float = Field(3, ge=0, description="how long an image waits for others that are being decoded")
    max_queue: int = Field(64, ge=1, description="images and tiles in flight, for each model; beyond it, 503")
    max_body_mib: float = Field(64, gt=0, description="per request; beyond it, 413")
    max_images: int = Field(32, ge=1, description="per request; beyond it, 413")
    max_megapixels: float = Field(120, gt=0, description="per image; beyond it, 413")
    memory_budget_mib: int = Field(
        1000, ge=1, description="for request bodies and decoded images; one image may take four fifths"
    )

    upload_timeout: float = Field(15, gt=0, description="seconds that an upload or a reply may stall")
    idle_timeout: float = Field(75, gt=0, description="seconds that a connection may go without a request")
    request_timeout: float = Field(60, gt=0, description="seconds for a whole request; then 504")
    worker_timeout: float = Field(
        30, gt=0, description="seconds that a batch may overrun before its worker is replaced"
    )
    load_timeout: float = Field(600, gt=0, description="seconds to load a version, and for each program of a GPU")

    capture_dir: Path | None = Field(None, description="keep a sample of the images here, with their detections")
    capture_limit_mib: float = Field(1024, gt=0, description="the most that captured images take on disk")
    capture_share: float = Field(0.02, ge=0, le=1, description="of ordinary images; hard ones are sampled more often")
    label_studio_url: HttpUrl | None = Field(None, description="turns on /label-studio, which fetches images from here")

    cors_origins: str = Field("", description="origins that browsers may call from, separated by commas")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="debug logs every request")
    log_format: Literal["auto", "text", "json"] = Field("auto", description="auto is text on a terminal, else json")


class Settings(_Flags):
    # These have no flags: any user can read a process's arguments.
    api_key: SecretStr | None = Field(None, description="needed to detect, and to see models and their metrics")
    admin_token: SecretStr | None = Field(None, description="turns on PUT /models/active")
    label_studio_token: SecretStr | None = Field(None, description="lets the service read Label Studio's images")


def parse(arguments: Sequence[str] | None = None) -> Settings:
    parser = argparse.ArgumentParser(
        description="Serve the model store over HTTP. Each flag is also a variable, such as DETECTOR_MAX_BATCH.",
        epilog="DETECTOR_API_KEY, DETECTOR_ADMIN_TOKEN and DETECTOR_LABEL_STUDIO_TOKEN have no flags.",
    )
    flags: CliSettingsSource[argparse.ArgumentParser] = CliSettingsSource(
        _Flags, root_parser=parser, cli_kebab_case=True, cli_hide_none_type=True, cli_avoid_json=True
    )
    given = flags(args=True if arguments is None else list(arguments))()
    links = [name for name, value in os.environ.items() if _SERVICE_LINK.match(f"{name}={value}")]
    _refuse_unknown([name for name in os.environ if name not in links])
    if "DETECTOR_PORT" in links:
        given.setdefault("port", Settings.model_fields["port"].default)
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise UserError(f"--{name.replace('_', '-')} or DETECTOR_{name.upper()}: {first['msg']}.") from None


def _refuse_unknown(variables: list[str]) -> None:
    """A misspelt DETECTOR_API_KEY would start a service with no key."""
    known = [*map(str.upper, Settings.model_fields), *_OTHER_VARIABLES]
    for variable in sorted(variables):
        if variable.upper().startswith(_PREFIX) and (name := variable.upper().removeprefix(_PREFIX)) not in known:
            (nearest,) = difflib.get_close_matches(name, known, n=1, cutoff=0)
            raise UserError(f"{variable} is not a setting. The nearest is {_PREFIX}{nearest}. Correct it or unset it.")
