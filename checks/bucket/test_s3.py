"""The store against a real S3 server."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiobotocore.endpoint import AioEndpoint

from model.errors import exit_status
from model.files import sha256
from model.store import objects, rollout
from model.store.live import HeldBackError
from model.store.manifest import verify
from model.store.storage import StoreError
from model.store.versions import open_model
from model.store.watcher import Watcher
from tests.support.spotter import variant
from tests.support.waiting import ROOT

KILLED_HALFWAY = """
import os, pathlib, signal, sys
from model.store.objects import Objects
from model.store.versions import open_model

upload = Objects.upload
Objects.upload = lambda *arguments: (upload(*arguments), os.kill(os.getpid(), signal.SIGKILL))
open_model(sys.argv[1]).publish(pathlib.Path(sys.argv[2]))
"""


def command(*words):
    words = [sys.executable, "-m", "model.store", *map(str, words)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.fixture
def requests(monkeypatch):
    sent, send = [], AioEndpoint.make_request

    async def counting(endpoint, operation, request):
        sent.append(request["url"])
        return await send(endpoint, operation, request)

    monkeypatch.setattr(AioEndpoint, "make_request", counting)
    return sent


def test_the_commands(url, spotter):
    store = open_model(url, "cards")
    for _ in range(2):
        store.publish(spotter)
    for words in (["add", spotter], ["canary", 3, "--share", "20%"], ["prune", "--keep", 1], ["list"]):
        result = command(*words, "--store", url, "--name", "cards")
        assert (result.returncode, result.stderr) == (0, "")
    assert [(line[:4], line.partition("  (")[2]) for line in result.stdout.splitlines()] == [
        ("   2", "live)  (pinned)"),
        ("   3", "canary, 20%)"),
    ]


def test_a_missing_bucket_a_mistyped_prefix_and_a_wrong_key_are_explained(url, spotter, monkeypatch):
    with pytest.raises(StoreError, match="There is no bucket no-such-bucket"):
        open_model("s3://no-such-bucket/models").publish(spotter)
    result = command("list", "--store", url)
    assert (result.returncode, result.stderr.startswith(f"error: There is no store at {url}.")) == (1, True)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the key")
    with pytest.raises(StoreError, match="signature"):
        open_model(url).versions()


def test_a_store_at_the_top_of_a_bucket_with_a_large_file_and_an_empty_one(url, s3, spotter, tmp_path):
    source, store = variant(spotter, tmp_path / "files"), open_model(url.removesuffix("models"))
    (source / "weights.safetensors").write_bytes(bytes(110 * 2**20))  # uploaded in parts
    (source / "empty").touch()
    files = verify(source).files | {name: sha256(source / name) for name in ("weights.safetensors", "empty")}
    assert store.exists()
    assert verify(store.path(store.publish(variant(source, tmp_path / "large", files=files)))).files == files
    s3.pipe_file(f"{store.root}/pinned", b"")
    assert "not a version number" in Watcher(store.location).poll().models["detector"].error


def test_publishers_that_race_get_different_numbers_and_their_own_files(url, spotter, tmp_path, monkeypatch):
    sources = [variant(spotter, tmp_path / str(n), threshold=n / 10) for n in range(6)]
    together, create = threading.Barrier(len(sources), timeout=60), objects.Objects.create
    first_try = threading.local()

    def at_once(client, key, content):
        if not vars(first_try):
            first_try.key = key
            together.wait()  # all have listed an empty store, and ask for number 1
        create(client, key, content)

    monkeypatch.setattr(objects.Objects, "create", at_once)
    with ThreadPoolExecutor(len(sources)) as pool:
        numbers = list(pool.map(lambda source: open_model(url).publish(source), sources))
    assert sorted(numbers) == list(range(1, 7))
    store = open_model(url)
    assert [verify(store.path(number)).threshold for number in numbers] == [n / 10 for n in range(6)]


def test_of_publishers_that_all_want_to_be_the_first_one_is(url, spotter):
    together = threading.Barrier(4, timeout=60)

    def publish():
        def approve():
            if store.versions():
                raise HeldBackError("Another was first.")
            together.wait()

        return (store := open_model(url)).publish(spotter, approve)

    with ThreadPoolExecutor(4) as pool:
        outcomes = [pool.submit(publish) for _ in range(4)]
    assert sum(isinstance(outcome.exception(), HeldBackError) for outcome in outcomes) == 3
    assert open_model(url).versions() == [1]


def test_a_publisher_that_is_killed_halfway_shows_nothing(url, s3, spotter):
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, url, spotter], cwd=ROOT, check=False)
    assert (killed.returncode, len(s3.find(url))) == (-signal.SIGKILL, 2)
    store = open_model(url)
    assert (store.versions(), store.sweep(), store.publish(spotter), store.versions()) == ([], 0, 2, [2])


def test_a_listing_is_paged_and_an_idle_poll_is_one_request(url, s3, spotter, requests):
    s3.pipe({f"{url}/1/{n}": b"x" for n in range(1000)})  # a page's worth, which sorts first
    open_model(url).publish(spotter)
    watcher = Watcher(url)
    requests.clear()
    assert list(watcher.poll().models["detector"].versions) == [2]
    assert sum("list-type=2" in address for address in requests) == 2
    requests.clear()
    watcher.poll()
    assert len(requests) == 1


def test_two_replicas_follow_a_rollback_and_outlast_the_bucket(url, minio, spotter, tmp_path, monkeypatch):
    def replica(name):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
        return Watcher(url)

    store, replicas = open_model(url), [replica("a"), replica("b")]
    for version in (1, 2):
        store.publish(spotter)
        for each in replicas:
            assert max(each.poll().models["detector"].versions) == version
            each.store().path(version)
    rollout.pin(store, 1)
    assert [each.poll().models["detector"].routing.pinned for each in replicas] == [1, 1]
    minio.stop()
    try:
        replicas[1] = replica("b")  # a restart
        for each in replicas:
            snapshot = each.poll()
            assert (snapshot.models["detector"].routing.pinned, "cannot be read" in snapshot.outage) == (1, True)
            assert verify(each.store().path(1)) == verify(spotter)
        with pytest.raises(StoreError) as raised:
            rollout.unpin(store)
        assert exit_status(raised.value) == 75
    finally:
        minio.start()
    rollout.unpin(store)
    assert [(s.outage, s.models["detector"].routing.pinned) for s in map(Watcher.poll, replicas)] == [(None, None)] * 2


def test_a_poll_of_a_server_that_hangs_ends(url, minio):
    watcher = Watcher(url)
    assert watcher.poll().outage is None
    minio.process.send_signal(signal.SIGSTOP)
    try:
        assert "does not answer" in watcher.poll().outage
    finally:
        minio.process.send_signal(signal.SIGCONT)
