"""A real SavedModel with the serving signature that loads at once, and whose right answers are known."""

import contextlib
import hashlib
import json
import shutil
from importlib import metadata
from pathlib import Path

from model.config import DetectorConfig, InputSpec
from model.files import scratch_name, sha256
from model.store.manifest import MANIFEST, SELF_TEST_IMAGE, Expected, Manifest, Provenance
from tests.support.pictures import PNG, RED_BOX
from tests.support.waiting import ROOT

SPEC = InputSpec(96, 128)
SCORES = {"red": 0.9, "green": 0.7, "blue": 0.3}
POISON = (255, 0, 255)  # the model raises an error on an image that starts with this pixel


def _spot(images, image_sizes):
    import tensorflow as tf

    pixels = tf.cast(images, tf.int32)
    poisoned = tf.reduce_any(tf.reduce_all(pixels[:, 0, 0] == POISON, -1))
    pixels += tf.gather([0], tf.cast(poisoned, tf.int32))  # out of range, which both runtimes refuse
    pure = 3 * pixels - tf.reduce_sum(pixels, -1, keepdims=True) > 255  # [B, H, W, 3]

    def extent(hits):
        position = tf.range(tf.shape(hits)[1])[:, None]
        return tf.reduce_min(tf.where(hits, position, 10**6), 1), tf.reduce_max(tf.where(hits, position + 1, 0), 1)

    (xmin, xmax), (ymin, ymax) = extent(tf.reduce_any(pure, 1)), extent(tf.reduce_any(pure, 2))
    scores, classes = tf.math.top_k(tf.where(xmax > 0, list(SCORES.values()), 0.0), 3)
    boxes = tf.gather(tf.cast(tf.stack([xmin, ymin, xmax, ymax], -1), tf.float32), classes, batch_dims=1)
    return {"boxes": boxes, "scores": scores, "classes": classes, "count": tf.reduce_sum(tf.cast(xmax > 0, "int32"), 1)}


def _export(folder, function, onnx):
    import tensorflow as tf

    from model.export.saved_model import SIGNATURE

    module = tf.Module()
    module.unused = tf.Variable(tf.zeros(1000))
    module.serve = tf.function(function, input_signature=SIGNATURE, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    if onnx:
        from model.export.onnx_graph import convert

        (folder / "model.onnx").write_bytes(convert(module.serve.get_concrete_function(), {}).SerializeToString())


def _exported():
    """The spotter's graphs, kept between test runs so that most of them need not import TensorFlow."""
    sources = b"".join(path.read_bytes() for path in (Path(__file__), ROOT / "model/inference/backend.py"))
    key = hashlib.sha256(sources + metadata.version("tensorflow").encode()).hexdigest()
    folder = ROOT / ".pytest_cache" / f"spotter-{key[:16]}"
    if not folder.exists():
        _export(scratch := scratch_name(folder), _spot, onnx=True)
        with contextlib.suppress(OSError):  # another test process was first
            scratch.rename(folder)
    return folder


def build(folder, function=_spot, onnx=False):
    """With `onnx` it also has an ONNX graph, which a worker loads in a tenth of the time."""
    if function is _spot:
        shutil.copytree(_exported(), folder, ignore=None if onnx else lambda *_: ["model.onnx"], dirs_exist_ok=True)
    else:
        _export(folder, function, onnx)
    (folder / SELF_TEST_IMAGE).write_bytes(PNG)
    manifest = Manifest(
        format=1,
        classes=list(SCORES),
        config=DetectorConfig(input=SPEC),
        threshold=0.5,
        provenance=Provenance(origin="trained", preset="default"),
        input_shapes=SPEC.shapes,
        self_test=[Expected(box=RED_BOX, score=SCORES["red"], class_index=0)],
        files={path.relative_to(folder).as_posix(): sha256(path) for path in folder.rglob("*") if path.is_file()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return folder


def variant(source, folder, **changes):
    """A copy with other manifest fields. It appears by one rename."""
    staged = shutil.copytree(source, folder.with_name(f".{folder.name}"))
    (staged / MANIFEST).write_text(json.dumps(json.loads((source / MANIFEST).read_text()) | changes))
    return staged.rename(folder)
