from dataclasses import fields

import pytest

from model import bundled
from model.store.arguments import store_from
from tests.support.datasets import put, voc_xml
from training.datasets.load import load
from training.engine.cluster import Cluster
from training.options import DeviceOptions, ModelOptions, OutputOptions, run_parser
from training.stages import planning
from training.stages.context import Context

PERSON, BACKDROP = (20, 15, 365, 512), (420, 330, 500, 410)


@pytest.mark.parametrize(
    ("name", "box", "flags", "encoder"),
    [
        ("Mensch", PERSON, [], True),
        ("stain", BACKDROP, [], False),
        ("Cup", BACKDROP, [], True),
        ("stain", BACKDROP, ["--encoder"], True),
    ],
)
def test_the_encoder_is_left_out_for_objects_unlike_cocos(name, box, flags, encoder, trunk_file, tmp_path):
    put(tmp_path / "a.jpg", bundled.PHOTO.read_bytes())
    put(tmp_path / "a.xml", voc_xml([(name, *box)], size=(512, 512)))
    arguments = run_parser().parse_args([*flags, "--run-dir", str(tmp_path / "run")])
    arguments.store = store_from(arguments)
    options = [
        kind(**{field.name: getattr(arguments, field.name) for field in fields(kind)})
        for kind in (ModelOptions, OutputOptions, DeviceOptions)
    ]
    _, plan, _ = planning.decide(Context(load(tmp_path), *options, Cluster("cpu"), 0, False))
    assert plan.config.encoder == encoder
