import shutil
from pathlib import Path

import pytest

from model import children
from model.errors import UserError
from model.store import default_model, rollout
from model.store.locate import locate
from model.store.versions import open_model
from rcnn_serve.predictor import Predictor
from tests.support.spotter import variant


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def builds(monkeypatch, spotter):
    """The children that were started to build the default model. Each delivers the spotter."""
    started = []
    monkeypatch.setattr(children, "run", lambda _, folder, stdout: started.append(shutil.copytree(spotter, folder)))
    return started


def test_a_store_gives_its_live_version_and_a_version_gives_itself(spotter, tmp_path):
    store = open_model("model-store")
    for _ in range(2):
        store.publish(spotter)
    open_model("model-store", "cards").publish(variant(spotter, tmp_path / "export", threshold=0.25))
    assert [str(locate(model)[0]) for model in (None, "model-store", "model-store/1", "export")] == [
        "model-store/2",
        "model-store/2",
        "model-store/1",
        "export",
    ]
    assert locate(None, "cards")[1].threshold == 0.25
    rollout.pin(store, 1)
    assert str(locate("model-store")[0]) == "model-store/1"


def test_a_store_of_named_models_asks_for_a_name(spotter, builds):
    open_model("model-store", "cards").publish(spotter)
    with pytest.raises(UserError, match=r"no model named detector\. Name one of: cards"):
        locate(None)


def test_a_buckets_version_comes_as_a_local_folder(spotter, tmp_path):
    open_model(address := f"memory://{tmp_path.name}", "cards").publish(spotter)
    folder, manifest = locate(address, "cards")
    assert ((folder / "model.onnx").is_file(), manifest.classes[0]) == (True, "red")
    with pytest.raises(UserError, match="mistyped"):
        locate("memory://mistyped")


def test_a_mistake_is_an_error_and_never_the_default_model(spotter, tmp_path, monkeypatch, builds):
    (tmp_path / "empty").mkdir()
    (variant(spotter, tmp_path / "empty-not") / "saved_model.pb").write_bytes(b"cut")
    shutil.copytree("empty-not", "model-store/1")
    for arguments, message in [
        (["modle-store"], "no folder modle-store"),
        (["empty"], "empty holds no versions"),
        ([None, "cards"], "no model named cards"),
        ([spotter, "cards"], "is one version"),
        (["empty-not"], "saved_model.pb does not match"),
        ([None], "Version 1, the newest one in model-store, .* saved_model.pb does not match"),
    ]:
        with pytest.raises(UserError, match=message):
            locate(*arguments)
    monkeypatch.setenv("DETECTOR_STORE", "modle-store")
    with pytest.raises(UserError, match="no folder modle-store"):
        locate(None)
    for other in ("empty-not/variables", "memory://bucket/mistyped"):
        monkeypatch.setenv("DETECTOR_STORE", other)
        with pytest.raises(UserError, match="holds no versions"):
            locate(None)
    assert builds == []


@pytest.mark.parametrize("pin", [None, 2, 7])
def test_no_other_version_stands_in_for_a_damaged_or_missing_one(spotter, tmp_path, pin):
    store = open_model("model-store")
    for _ in range(2):
        store.publish(spotter)
    (store.path(2) / "model.onnx").write_bytes(b"cut")
    if pin:
        (tmp_path / "model-store/pinned").write_text(str(pin))
    with pytest.raises(UserError, match=f"Version {pin or 2}, the {'pinned' if pin else 'newest'} one in model-store"):
        Predictor()


def test_a_failed_self_test_names_the_version(spotter, tmp_path):
    open_model("model-store").publish(variant(spotter, tmp_path / "v", self_test=[]))
    with pytest.raises(UserError, match=r"^model-store/1: It failed its self-test"):
        Predictor(backend="onnx")


def test_a_pin_without_versions_or_a_link_to_nowhere_is_not_the_default_model(tmp_path, builds):
    (tmp_path / "model-store").symlink_to("unmounted")
    with pytest.raises(UserError, match="holds no versions"):
        locate(None)
    (tmp_path / "unmounted").mkdir()
    (tmp_path / "unmounted/pinned").write_text("2")
    with pytest.raises(UserError, match=r"Version 2, .* missing"):
        locate(None)


def test_default_names_the_default_model_unless_a_folder_has_that_name(spotter, tmp_path, builds):
    open_model("model-store").publish(variant(spotter, tmp_path / "mine", classes=["a", "b", "c"]))
    assert (Predictor().classes[0], Predictor("default").classes[0]) == ("a", "red")
    assert [locate(Path("default"))[0]] == builds
    with pytest.raises(UserError, match="chooses nothing"):
        locate("default", "cards")
    (tmp_path / "mine").rename("default")
    assert locate("default")[0] == Path("default")


def test_the_default_model_is_built_once_and_again_if_damaged_or_replaced(builds, tmp_path, monkeypatch):
    folder, _ = locate(None)
    (tmp_path / "model-store").mkdir()
    assert [locate(None)[0]] == builds == [folder]
    (folder / "saved_model.pb").unlink()
    assert (locate(None)[0], len(builds)) == (folder, 2)
    monkeypatch.setattr(default_model, "sha256", lambda file: f"{file.name} of another release")
    assert locate(None)[0] != folder


def test_a_failed_build_says_why(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("raise SystemExit(9)")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.delenv("DETECTOR_WEIGHTS_DIR", raising=False)
    with pytest.raises(UserError, match=r"could not be built\. Cannot download"):
        locate(None)
