"""The default model is built without TensorFlow, from a template that holds none of the weights."""

import zipfile

import numpy as np
import onnx
import pytest
import shapely
from PIL import Image, ImageDraw

from model import bundled
from model.bundled import mask_head, template
from model.errors import UserError
from model.imaging.images import DecodedImage
from model.inference import single_image
from model.inference.loading import load
from model.inference.self_test import self_test_input
from model.presets import DEFAULT
from model.store import weights
from model.store.manifest import VARIABLES, Manifest, verify
from recipes.default_model.template import export
from tests.support.command import python


@pytest.fixture(scope="module")
def built(trunk_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("default") / "1"
    code = "import sys; sys.modules['tensorflow'] = None; from model.bundled.__main__ import main; main()"
    python(code, folder, cwd=folder.parent).check_returncode()
    return folder


def test_it_holds_no_weights_and_is_made_for_todays_description():
    with zipfile.ZipFile(bundled.TEMPLATE) as archive:
        manifest = Manifest.model_validate_json(archive.read("manifest.json"))
        variables, graph = archive.read(VARIABLES), onnx.load_from_string(archive.read("model.onnx")).graph
    assert not any(np.frombuffer(variables, "u1", t.length, t.offset).any() for t in manifest.tensors.values())
    assert manifest.config == bundled.description().config
    # Anchors, the encoder's frequencies and the like. The trunk's biases alone are 26,560 numbers.
    assert sum(len(t.raw_data) // 4 + len(t.float_data) for t in graph.initializer if t.data_type == t.FLOAT) < 1000


def test_other_weights_are_refused(tmp_path):
    empty = template.unpack(bundled.TEMPLATE, tmp_path)
    with pytest.raises(UserError, match="not those that its template was made for"):
        template.fill(tmp_path, empty, {name: np.zeros(t.shape, np.float32) for name, t in empty.tensors.items()})


@pytest.mark.slow
def test_both_runtimes_find_in_it_what_they_find_in_the_model_that_tensorflow_builds(built, tmp_path):
    export(bundled.HEADS.parent, tmp_path)
    manifest, reference = verify(built), verify(tmp_path)
    assert manifest.files.keys() == reference.files.keys() | {"model-int8.onnx", "masks-int8.onnx"}
    feed = self_test_input(built, manifest.config.input)
    for backend in ("onnx", "tensorflow"):
        (ours,), (theirs,) = (load(f, verify(f), backend, "float32", "cpu").backend(*feed) for f in (built, tmp_path))
        assert ours.classes.tolist() == theirs.classes.tolist() != []
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-2)


@pytest.mark.slow
def test_in_int8_it_outlines_shapes_that_fill_half_of_their_boxes(built):
    shapes = [shapely.Polygon([(30, 40), (220, 60), (60, 250)]), shapely.LineString([(300, 330), (450, 90)]).buffer(30)]
    picture = Image.new("RGB", (512, 384), "tan")
    for shape, colour in zip(shapes, ("navy", "darkred"), strict=True):
        ImageDraw.Draw(picture).polygon(list(shape.exterior.coords), colour)
    manifest, image = verify(built), DecodedImage(picture, *picture.size, orientation=1)
    backend = load(built, manifest, precision="int8").backend
    found = single_image.outline(backend, manifest.config.input, image, shapely.bounds(shapes))
    assert (shapely.area(shapely.intersection(found, shapes)) > 0.85 * shapely.area(shapely.union(found, shapes))).all()


@pytest.mark.slow
def test_the_mask_head_joins_a_model_with_its_trunk_and_no_other(built):
    manifest = verify(built)
    older = {name: value for name, value in weights.read(built, manifest).items() if not name.startswith("mask.")}
    config, state = mask_head.added(DEFAULT, older, mask_head.best_for(older))
    assert config == manifest.config and state.keys() == manifest.tensors.keys()
    assert mask_head.best_for({name: 1.1 * value for name, value in older.items()}) == {}
    own = {"mask.places": np.ones(1)}
    assert mask_head.best_for(older | own) == own
    assert bundled.MASK_HEAD.stat().st_size < 3e6
