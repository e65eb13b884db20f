"""The default model as a version's folder, built once into the user's cache."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from model import children, runtime
from model.errors import UserError
from model.files import require_writable, sha256, sweep_scratch
from model.store.manifest import BadVersionError, Manifest, verify

_BUNDLED = Path(__file__).parents[1] / "bundled"
_STDERR = 2


def default_model() -> tuple[Path, Manifest]:
    if built := os.environ.get("DETECTOR_DEFAULT_MODEL_DIR"):
        return Path(built), verify(Path(built))
    folder = cached_folder()
    sweep_scratch(folder.parent)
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
    """In a child, so that this process does not keep the memory."""
    require_writable(folder.parent, "the cache", "XDG_CACHE_HOME")
    print(f"Building the default model into {folder}. This happens once.", file=sys.stderr)
    try:
        children.run("model.bundled", folder.absolute(), stdout=_STDERR)  # for the download's progress
    except UserError as error:
        if not folder.exists():  # if it does, another process finished first
            raise UserError(f"The default model could not be built. {error}") from error
    finally:
        sweep_scratch(folder.parent)  # a signal that ends this process kills the child
