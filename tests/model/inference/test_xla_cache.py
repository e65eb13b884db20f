import os

import pytest

from model.inference import xla_cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    xla_cache.open_for("a card")
    (folder,) = tmp_path.glob("rcnn-serve/xla/*")
    return folder


def test_only_programs_that_are_as_they_were_compiled_stay(folder):
    for name in ("whole", "flipped", "emptied"):
        (folder / f"{name}.pb").write_bytes(b"program")
    xla_cache.seal()
    (folder / "flipped.pb").write_bytes(b"prograM")
    (folder / "emptied.pb").write_bytes(b"")
    (folder / "unsealed.pb").write_bytes(b"prog")
    xla_cache.open_for("a card")
    assert {path.stem for path in folder.iterdir()} == {"whole"}


def test_the_oldest_go_beyond_the_limit(folder):
    for age in range(3):
        (folder / f"{age}.pb").write_bytes(bytes(10))
        os.utime(folder / f"{age}.pb", (1000 - age, 1000 - age))
    xla_cache.seal()
    xla_cache.open_for("a card", limit=25)
    assert {path.stem for path in folder.iterdir()} == {"0", "1"}
