import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from model.errors import UserError
from model.store import bucket, rollout
from model.store.manifest import BadVersionError, verify
from model.store.objects import Objects
from model.store.storage import StoreError, as_url
from model.store.versions import open_model
from model.store.watcher import Watcher
from tests.support.spotter import variant


@pytest.fixture
def location(url):
    return url


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def die_before_the_manifest(store, spotter, service):
    def before(method, path):
        if path.endswith("manifest.json"):
            service.refuse()
            raise ConnectionError("cut off")

    service.before = before
    with pytest.raises(StoreError, match="cut off"):
        store.publish(spotter)
    service.recover()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("s3://b/p/", "s3://b/p"), (Path("gs://b/p"), "gs://b/p"), ("S3://b/P", "s3://b/P"), ("a:/b", None), ("s3", None)],
)
def test_a_url_is_never_taken_for_a_folder(text, expected):
    assert as_url(text) == expected


@pytest.mark.parametrize("text", ["s3://", "s4://bucket", "https://bucket/models"])
def test_another_kind_of_url_is_refused(text):
    with pytest.raises(UserError, match="is not a store"):
        open_model(text)


@pytest.mark.parametrize(("scheme", "extra"), [("s3", "s3"), ("gs", "gcs")])
def test_a_missing_extra_is_named(monkeypatch, scheme, extra):
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: __import__("not_installed"))
    with pytest.raises(UserError, match=rf"needs the \[{extra}\] extra"):
        open_model(f"{scheme}://bucket")


def test_a_client_that_was_made_before_its_credentials_is_replaced(store, spotter, url, monkeypatch):
    store.publish(spotter)
    credentials, clients = [], []

    class Client(MemoryFileSystem):
        def __init__(self, **options):
            super().__init__(**options)
            self.is_anonymous = not credentials
            clients.append(self)

        def cat_file(self, *arguments, **options):
            if self.is_anonymous:
                raise PermissionError("Anonymous caller")
            return super().cat_file(*arguments, **options)

    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Client)
    monkeypatch.setattr(time, "monotonic", lambda: 1000)
    watcher = Watcher(url)
    assert (["Anonymous" in watcher.poll().outage for _ in range(3)], len(clients)) == ([True] * 3, 1)
    credentials.append("token")
    monkeypatch.setattr(time, "monotonic", lambda: 1010)
    watcher.poll()
    assert ([watcher.poll().outage for _ in range(3)], len(clients)) == ([None] * 3, 2)


def test_cloud_storage_is_asked_for_no_range_of_an_empty_object_and_told_no_telemetry(service, monkeypatch):
    class Client(MemoryFileSystem):
        def cat_file(self, path, start=None, **options):
            content = super().cat_file(path, **options)
            if start is not None and start >= len(content):
                raise RuntimeError("Request range not satisfiable, 416")
            return content

    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Client)
    monkeypatch.delenv("GCSFS_NO_TELEMETRY", raising=False)
    store = Objects("gs://bucket/models")
    store.write("pinned", b"")
    assert (store.read("pinned"), os.environ["GCSFS_NO_TELEMETRY"]) == (b"", "true")


def test_publishers_that_race_get_different_numbers_and_their_own_files(url, spotter, tmp_path):
    sources = [variant(spotter, tmp_path / str(n), threshold=n / 10) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda source: open_model(url).publish(source), sources))
    assert sorted(numbers) == list(range(1, 9))
    assert [verify(open_model(url).path(number)).threshold for number in numbers] == [n / 10 for n in range(8)]


def test_a_number_taken_after_the_listing_is_passed_over(store, spotter, service, put):
    def before(method, path):
        if path.endswith("1/.claim"):
            service.recover()
            put("1/.claim", b"another publisher")

    service.before = before
    assert store.publish(spotter) == 2


@pytest.mark.parametrize("was_written", [True, False])
def test_a_claim_whose_reply_is_lost_or_that_meets_a_conflict_keeps_its_number(
    store, spotter, monkeypatch, was_written
):
    create = Objects.create

    def once(objects, key, content):
        monkeypatch.setattr(Objects, "create", create)
        if was_written:
            create(objects, key, content)
        raise StoreError("412 or 409")

    monkeypatch.setattr(Objects, "create", once)
    assert (store.publish(spotter), store.versions()) == (1, [1])


def test_a_service_that_ignores_conditional_writes_is_refused(store, spotter, monkeypatch):
    monkeypatch.setattr(Objects, "create", Objects.write)
    with pytest.raises(StoreError, match="ignores conditional writes"):
        store.publish(spotter)
    assert MemoryFileSystem.store == {}


def test_a_killed_publisher_is_waited_for_only_so_long(store, spotter, service, monkeypatch, capsys):
    die_before_the_manifest(store, spotter, service)
    began, waited = time.time(), []
    monkeypatch.setattr(time, "sleep", waited.append)
    monkeypatch.setattr(time, "time", lambda: began + 60 * len(waited) + 1)
    assert (store.publish(spotter, approve=lambda: None), len(waited)) == (2, 5)
    assert "Waiting for another publisher" in capsys.readouterr().err


def test_a_killed_publishers_version_is_invisible_and_is_swept_after_a_day(store, spotter, service, put, monkeypatch):
    die_before_the_manifest(store, spotter, service)
    assert (open_model(store.location).versions(), store.sweep()) == ([], 0)
    with pytest.raises(StoreError, match="Another publisher has begun"):
        store.publish_first(spotter)
    assert (store.publish(spotter), store.publish_first(spotter)) == (2, None)
    put("7/photo.jpg", b"not the store's")
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert store.sweep() == 1
    assert {path.split("/")[3] for path in MemoryFileSystem.store} == {".changed", "last-version.txt", "2", "7"}


def test_a_failed_upload_is_taken_back(store, spotter, service):
    service.refuse("put_file")
    with pytest.raises(StoreError, match="cannot be written to: refused"):
        store.publish(spotter)
    assert MemoryFileSystem.store == {}


def test_an_idle_poll_is_one_request_and_downloads_nothing(store, spotter, service, url, put):
    for name in ("detector", "cards") * 5:
        store.named(name).publish(spotter)
    rollout.start_trial(store, "canary", 5, 0.1)
    put("6/manifest.json", b"broken")
    watcher = Watcher(url)
    service.requests.clear()
    first = watcher.poll()
    assert "get_file" not in service.requests
    service.requests.clear()
    assert (watcher.poll(), service.requests) == (first, ["cat_file"])


def test_a_version_copied_in_by_hand_is_seen_at_the_next_full_listing(store, spotter, url, monkeypatch):
    watcher = Watcher(url)
    assert watcher.poll().models == {}
    fsspec.filesystem("memory").put(f"{spotter}/", f"{url}/4", recursive=True)
    monkeypatch.setattr(bucket, "RELIST_SECONDS", 0)
    assert list(watcher.poll().models["detector"].versions) == [4]
    assert verify(watcher.store().path(4)) == verify(spotter)


def test_a_replica_restarts_from_its_copy_while_the_bucket_is_down(store, spotter, service, url):
    for _ in range(3):
        store.publish(spotter)
    rollout.start_trial(store, "canary", 2, 0.2)
    before = Watcher(url).poll()
    service.refuse()
    restarted = Watcher(url, cache_bytes=1)
    after = restarted.poll()
    assert (after.models, before.outage) == (before.models, None)
    assert "refused" in after.outage
    service.requests.clear()
    with pytest.raises(StoreError):
        restarted.store().path(1)
    assert [verify(restarted.store().path(number)) for number in (2, 3)] == [verify(spotter)] * 2
    assert service.requests == []
    with pytest.raises(StoreError):  # a command must not act on what it last saw
        open_model(url).versions()
    service.recover()
    assert restarted.poll() == before


def test_the_least_recently_used_copy_makes_room_unless_it_is_held(store, spotter, url, cache):
    for _ in range(5):
        store.publish(spotter)
    watcher = Watcher(url, cache_bytes=int(3.5 * size_of(spotter)))
    watcher.poll()
    replica = watcher.store()
    with replica.hold(1) as held:
        folders = {1: held} | {number: replica.path(number) for number in (2, 3, 2, 4)}
        assert [number for number, folder in folders.items() if folder.exists()] == [1, 2, 4]
    replica.path(5)
    assert not held.exists()
    assert size_of(cache / "versions") <= 3.5 * size_of(spotter)


def test_a_crowd_downloads_once_and_a_damaged_copy_is_repaired(store, spotter, service):
    store.publish(spotter)
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(store.path, [1] * 4))
    assert service.requests.count("get_file") == len(verify(spotter).files) + 1
    (folder / "model.onnx").write_bytes(b"damaged")
    assert verify(store.path(1)) == verify(spotter)


def test_a_version_that_is_damaged_in_the_bucket_is_not_handed_out(store, spotter, put):
    for _ in range(2):
        store.publish(spotter)
    put("2/model.onnx", b"damaged")
    with pytest.raises(BadVersionError, match="Version 2, the newest"):
        store.live()
    with pytest.raises(BadVersionError, match="checksum"):
        store.path(2)


def test_a_manifest_cannot_make_a_download_leave_its_folder(store, spotter, put, cache, tmp_path):
    files = verify(spotter).files | {"../outside": ""}
    store.publish(spotter)
    put("1/manifest.json", (variant(spotter, tmp_path / "v", files=files) / "manifest.json").read_bytes())
    put("1/../outside", b"x")
    with pytest.raises(BadVersionError, match="outside"):
        store.live()
    assert list(cache.rglob("outside")) == []


def test_a_store_that_is_begun_again_is_not_served_from_the_old_copy(store, spotter, tmp_path):
    store.path(store.publish(spotter))
    MemoryFileSystem.store.clear()
    assert store.publish(variant(spotter, tmp_path / "v", threshold=0.25)) == 1
    assert verify(store.path(1)).threshold == store.manifest(1).threshold == 0.25


def test_publishing_needs_no_cache_and_reading_says_that_it_does(store, spotter, cache):
    shutil.rmtree(cache.parent, ignore_errors=True)
    cache.parent.touch()
    assert store.publish(spotter) == 1
    with pytest.raises(StoreError, match="XDG_CACHE_HOME"):
        store.path(1)
