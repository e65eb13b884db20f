import pytest

from tests.support.datasets import put_image


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Three photos of 200x100, with no labels."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in "abc":
        put_image(tmp_path / "photos" / f"{name}.jpg")
    return tmp_path / "photos"
