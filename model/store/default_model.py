"""The default model as a version's folder, built once into the user's cache."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from model import runtime
from model.errors import UserError
from model.failures import FailureFile
from model.files import sha256
from model.store.manifest import BadVersionError, Manifest, verify

_BUNDLED = Path(__file__).parents[1] / "bundled"


def default_model() -> tuple[Path, Manifest]:
    if built := os.environ.get("DETECTOR_DEFAULT_MODEL_DIR"):
        return Path(built), verify(Path(built))
    folder = cached_folder()
    try:
        return folder, verify(folder)
    except BadVersionError:
        shutil.rmtree(folder, ignore_errors=True)
    _build(folder)
    return folder, verify(folder)


def cached_folder() -> Path:
    """Named by the bundled files' hash, so that a release with another default model builds its own."""
    files = sorted(path for path in _BUNDLED.iterdir() if path.is_file())
    return (
        runtime.cache_folder()
        / f"default-model-{hashlib.sha256(''.join(map(sha256, files)).encode()).hexdigest()[:16]}"
    )


def _build(folder: Path) -> None:
    """In a child, which keeps TensorFlow out of this process."""
    print(f"Building the default model into {folder}. This is done once.", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The child must find this copy of the packages, not some `model.py` in the working folder.
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    with FailureFile() as failure:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "model.bundled", folder],
            stdout=subprocess.DEVNULL,
            env=os.environ | failure.environment | {"PYTHONPATH": search_path},
            check=False,
        )
        if child.returncode and not folder.exists():  # if it exists, another process finished first
            cause = reported.message if (reported := failure.read()) else f"It ended with status {child.returncode}."
            raise UserError(f"The default model could not be built. {cause}")
