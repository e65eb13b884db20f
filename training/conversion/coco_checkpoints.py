"""torchvision's COCO checkpoints."""

import http.client
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from model.errors import UserError
from model.files import scratch_name, sha256
from model.runtime import cache_folder

CLASSES = Path(__file__).with_name("coco_classes.txt")  # by category id, of which ten are not in use


@dataclass(frozen=True)
class Official:
    address: str
    hash_start: str  # of the SHA-256; torchvision publishes no more of it
    epsilon: float


_MODELS = "https://download.pytorch.org/models"
FILES = {
    "coco": Official(f"{_MODELS}/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", "258fb6c6", 0.0),
    "coco-v2": Official(f"{_MODELS}/fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth", "dd69338a", 1e-5),
}


def identify(digest: str) -> Official | None:
    return next((file for file in FILES.values() if digest.startswith(file.hash_start)), None)


def fetch(file: Official) -> Path:
    path = cache_folder() / "checkpoints" / file.address.rpartition("/")[2]
    if path.is_file() and sha256(path).startswith(file.hash_start):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    print(f"Downloading {file.address}", flush=True)
    try:
        with urllib.request.urlopen(file.address, timeout=60) as reply, scratch.open("wb") as target:
            shutil.copyfileobj(reply, target)
        if not sha256(scratch).startswith(file.hash_start):
            raise UserError(f"The download of {file.address} is damaged: its SHA-256 should start {file.hash_start}.")
        return scratch.replace(path)
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"Cannot download {file.address} ({error}). Fetch it elsewhere and pass its path.") from error
    finally:
        scratch.unlink(missing_ok=True)
