import errno
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from model.errors import UserError
from model.store.__main__ import main
from model.store.manifest import BadVersionError, verify
from model.store.versions import Store
from tests.support.spotter import variant

WRONG_SELF_TEST = [{"box": [0, 0, 5, 5], "score": 0.9, "class_index": 0}]


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return Store(tmp_path / "store")


@pytest.fixture
def command(store, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["store", *map(str, arguments), "--store", str(store.root)])
        main()
        return capsys.readouterr().out

    return run


def test_publishers_that_race_get_different_numbers(store, spotter):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(store.publish, [spotter] * 16)) == list(range(1, 17))
    assert len(list(store.root.iterdir())) == 16


def test_of_those_that_race_for_version_1_only_one_publishes(store, spotter):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(store.publish_first, [spotter] * 8)) == 1
    assert [path.name for path in store.root.iterdir()] == ["1"]


def test_other_users_can_read_a_version(store, spotter):
    assert all(path.stat().st_mode & 0o004 for path in store.path(store.publish(spotter)).rglob("*"))


def test_a_full_disk_leaves_the_store_as_it_was(store, spotter, monkeypatch):
    def copy_half(source, target):
        target.write_bytes(source.read_bytes()[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", copy_half)
    with pytest.raises(UserError, match="No space left"):
        store.publish(spotter)
    assert list(store.root.iterdir()) == []


def test_a_rename_that_worked_but_reported_failure_publishes_once(store, spotter, monkeypatch):
    rename = Path.rename

    def as_on_nfs(path, target):
        rename(path, target)
        raise OSError(errno.ENOENT, "No such file or directory")

    monkeypatch.setattr(Path, "rename", as_on_nfs)
    assert (store.publish(spotter), store.versions()) == (1, [1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "Upgrade"),
        ({"classes": []}, "classes"),
        ({"files": {}}, "no checksum"),
        ({"files": {"../x": "", "saved_model.pb": "", "self-test.png": ""}}, "outside the version"),
    ],
)
def test_a_bad_manifest_is_explained(spotter, tmp_path, changes, cause):
    with pytest.raises(BadVersionError, match=cause):
        verify(variant(spotter, tmp_path / "1", **changes))


def test_add_pin_list_and_unpin(store, spotter, command):
    store.publish(spotter)
    command("pin", 1)
    assert "will not go live" in command("add", spotter)
    assert [line.endswith("(pinned)") for line in command("list").splitlines()] == [True, False]
    with pytest.raises(UserError, match="no version 9"):
        command("pin", 9)
    assert store.live()[0] == 1
    command("unpin")
    assert store.live()[0] == 2


def test_add_refuses_a_version_that_fails_its_self_test(store, spotter, command, tmp_path):
    with pytest.raises(UserError, match="failed its self-test"):
        command("add", variant(spotter, tmp_path / "wrong", self_test=WRONG_SELF_TEST))
    assert store.versions() == []


def test_prune_keeps_the_pinned_and_the_newest_version_that_really_works(store, spotter, command):
    for _ in range(4):
        store.publish(spotter)
    variant(spotter, store.path(5), self_test=WRONG_SELF_TEST)
    variant(spotter, store.path(6), format=2)
    store.pin(2)
    command("prune", "--keep", 0)
    assert store.versions() == [2, 4, 5, 6]
