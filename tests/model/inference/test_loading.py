import shutil

from model.files import sha256
from model.inference.loading import load
from model.store.manifest import verify
from tests.support.spotter import variant


def test_a_stored_version_with_a_third_graph_runs_its_plain_one(spotter, tmp_path):
    (third := tmp_path / "model-cpu.onnx").write_bytes(b"never read")
    folder = variant(spotter, tmp_path / "1", format=3, files=verify(spotter).files | {third.name: sha256(third)})
    shutil.move(third, folder)
    loaded = load(folder, verify(folder), device="cpu")
    assert (loaded.name, loaded.precision) == ("onnx", "float32")
