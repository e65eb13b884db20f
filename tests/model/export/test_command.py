import json
import os
import shutil
import sys

import onnx
import pytest

from model.errors import UserError
from model.export.__main__ import main
from tests.support.users import forbidden_folder


def test_a_version_of_links_exports_and_is_never_written_over(spotter, tmp_path, monkeypatch):
    def export(out, *flags):
        monkeypatch.setattr(sys, "argv", ["export", f"--model={tmp_path}/links", f"--out={tmp_path / out}", *flags])
        main()

    real = shutil.copytree(spotter, tmp_path / "real")
    shutil.copytree(real, tmp_path / "links", copy_function=os.symlink)
    export("a.onnx")
    export("a.onnx", "--overwrite", "--image-size=256")
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert metadata["input"]["long_side"] == 256
    graph = onnx.load(tmp_path / "a.onnx", load_external_data=False).graph
    assert graph.node
    assert not any(tensor.external_data for tensor in graph.initializer)
    with pytest.raises(UserError, match="is read by this command"):
        export("real/model.onnx", "--overwrite")


def test_a_folder_that_cannot_be_written_is_named_before_the_model_is_looked_for(monkeypatch):
    with forbidden_folder() as folder:
        monkeypatch.setattr(sys, "argv", ["export", "--model=nowhere", f"--out={folder}/a.onnx"])
        with pytest.raises(UserError, match=f"Cannot write to .*{folder}"):
            main()


@pytest.mark.parametrize(
    "flags",
    [
        ["a.onnx", "--symmetric"],
        ["a.tflite", "--int8", "--symmetric"],
        ["a.onnx", "--portrait"],
        ["a.tflite", "--masks"],
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flags, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["export", "--out", *flags])
    with pytest.raises(SystemExit):
        main()
    assert f"{flags[-1]} goes with" in capsys.readouterr().err
