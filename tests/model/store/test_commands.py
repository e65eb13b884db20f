import argparse
import errno
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import fsspec
import pytest

from model import children
from model.errors import UserError, exit_status
from model.store import commands, replacement, rollout
from model.store.__main__ import main
from model.store.arguments import store_from
from model.store.live import HeldBackError
from model.store.manifest import BadVersionError
from model.store.routing import Routing
from model.store.versions import BadNameError, open_model
from tests.support.spotter import variant
from tests.support.users import forbidden_folder

WRONG_SELF_TEST = [{"box": [0, 0, 5, 5], "score": 0.9, "class_index": 0}]
FRUIT = ["apple", "pear", "plum"]
DEFAULT, DEMO = ({"origin": origin, "preset": "default"} for origin in ("bundled", "demo"))
in_a_folder = pytest.mark.parametrize("location", ["folder"], indirect=True)


def marks(listing):
    return [line.partition("  (")[2] for line in listing.splitlines()]


def test_add_pin_list_and_unpin(store, spotter, command):
    store.publish(spotter)
    command("pin", 1)
    assert "will not go live" in command("add", spotter)
    assert marks(command("list")) == ["live)  (pinned)", ""]
    with pytest.raises(UserError, match="no version 9"):
        command("pin", 9)
    assert store.live()[0] == 1
    command("unpin")
    assert (store.live()[0], marks(command("list"))) == (2, ["", "live)"])


@in_a_folder
@pytest.mark.slow
def test_add_refuses_a_version_that_fails_its_self_test_in_a_real_child(store, spotter, tmp_path):
    with pytest.raises(UserError, match="failed its self-test"):
        commands.add(store, variant(spotter, tmp_path / "wrong", self_test=WRONG_SELF_TEST), force=True)
    assert store.versions() == []


def test_list_shows_the_data_the_date_and_the_scores_and_keeps_a_name_on_its_line(
    store, spotter, command, put, tmp_path
):
    origin = {"origin": "trained", "preset": "default", "data": "cards\n9", "created": "2026-03-04T05:06:07+00:00"}
    store.publish(variant(spotter, tmp_path / "v", provenance=origin, metrics={"map50": 0.8126, "map": 0.5}))
    put("2/manifest.json", (spotter / "manifest.json").read_bytes())
    first, second, advice = command("list").splitlines()
    assert advice.startswith("Version 2 should be live. A service falls back on version 1")
    assert first == (
        "   1  trained    default, 3 classes, mAP@0.5 0.813, mAP@[.5:.95] 0.500, data cards\\n9, "
        "2026-03-04 05:06  (live)"
    )
    assert second.startswith("   2  broken: ")


@pytest.mark.parametrize("words", ["list", "pin 1", "unpin", "prune", "canary 1", "shadow --end", "compare 1 2"])
def test_a_mistyped_store_or_name_is_an_error(store, spotter, command, words):
    with pytest.raises(UserError, match="There is no store at"):
        command(*words.split())
    store.named("cards").publish(spotter)
    with pytest.raises(UserError, match=r"no model named crads\. It has: cards"):
        command(*words.split(), "--name", "crads")


def test_named_models_have_their_own_numbers_and_pins(store, spotter, command):
    cards = store.named("cards")
    assert [cards.publish(spotter), cards.publish(spotter)] == [1, 2]
    with pytest.raises(UserError, match="Choose one with --name: cards"):
        command("unpin")
    assert store.publish(spotter) == 1
    command("pin", 1, "--name", "cards")
    assert (cards.pinned(), store.pinned(), store.names()) == (1, None, ["detector", "cards"])
    assert [line[:9] for line in command("list").splitlines()][::2] == ["detector:", "cards:", "   2  tra"]
    assert len(command("list", "--name", "detector").splitlines()) == 1
    assert "--name cards`" in cards.announce(2)


@pytest.mark.parametrize("name", ["", "..", "a/b", "Cards", "3", "cards\n", "é", "a" * 64, "canary.json", "pinned"])
def test_a_bad_name_never_reaches_a_path(tmp_path, name):
    with pytest.raises(BadNameError):
        open_model(tmp_path, name)


def test_a_canary_pins_the_version_before_it_so_that_its_end_does_not_promote_it(store, three, command):
    assert "Pinned version 2" in command("canary", 3, "--share", "25%")
    assert (store.trial("canary").version, store.trial("canary").share) == (3, 0.25)
    assert marks(command("list")) == ["", "live)  (pinned)", "canary, 25%)"]
    command("canary", "--end")
    assert store.routing() == Routing(pinned=2)


def test_a_shadow_never_changes_which_version_is_live(store, three, command):
    with pytest.raises(UserError, match="Version 3 is live"):
        command("shadow", 3)
    assert store.routing() == Routing()
    for words in (["shadow", 2], ["shadow", "--end"]):
        command(*words)
        assert store.live().version == 3


def test_a_shadow_written_by_hand_is_not_live_and_its_end_does_not_promote_it(store, three, command, put):
    put("shadow.json", b'{"version": 3, "share": 0.5}')
    assert marks(command("list")) == ["", "live)", "shadow, 50%)"]
    command("shadow", "--end")
    assert store.live().version == 2


def test_a_version_that_fails_its_self_test_is_not_listed_as_live_and_gets_no_role(store, publish, command):
    publish()
    publish(self_test=WRONG_SELF_TEST)
    first, second, _ = command("list").splitlines()
    assert (first.endswith("(live)"), second.startswith("   2  broken: It failed its self-test")) == (True, True)
    for role in ("pin", "canary", "shadow"):
        with pytest.raises(BadVersionError, match=r"Version 2 cannot be .* self-test"):
            command(role, 2)
    assert store.routing() == Routing()


def test_after_unpin_the_live_version_has_no_other_role(store, publish, command):
    publish(), publish(), publish(self_test=WRONG_SELF_TEST)
    command("pin", 1)
    command("canary", 2)
    assert command("unpin").splitlines() == ["No version is pinned. Version 2 is live.", "The canary has ended."]
    assert store.routing() == Routing()


@pytest.mark.parametrize(("words", "live"), [("pin 3", 3), ("pin 1", 1), ("unpin", 3)])
def test_the_version_that_is_made_live_answers_every_request(store, three, command, words, live):
    command("pin", 1)
    command("canary", 2, "--share", "50%")
    assert "The canary has ended." in command(*words.split())
    assert (store.live().version, store.trial("canary")) == (live, None)


@pytest.mark.parametrize("role", ["canary", "shadow"])
@pytest.mark.parametrize("since", ["list", "pin 1", "{role} --end", "{role} 1"])
def test_unpin_does_not_make_a_version_live_that_was_dropped(store, three, command, role, since):
    rollout.pin(store, 2)
    rollout.start_trial(store, role, 3, 0.5)
    rollout.drop_trial(store, role, store.trial(role), "Its worker died.")
    command(*since.format(role=role).split())
    with pytest.raises(UserError, match=rf"(?s)version 3 would be live, but it failed as a {role}. Its worker.*pin 3"):
        rollout.unpin(store)
    assert store.live().version < 3
    rollout.pin(store, 3)
    assert rollout.unpin(store).version == 3


def test_a_newer_version_goes_live_past_a_dropped_one(store, spotter, three):
    rollout.start_trial(store, "canary", 3, 0.5)
    rollout.drop_trial(store, "canary", store.trial("canary"), "Its worker died.")
    assert store.publish(spotter) == rollout.unpin(store).version == 4


def test_of_two_that_add_at_once_the_later_is_checked_against_the_earlier(
    store, location, spotter, command, tmp_path, monkeypatch
):
    folders = [spotter, variant(spotter, tmp_path / "fruit", classes=FRUIT)]
    both_have_looked, objection = threading.Barrier(2, timeout=30), replacement.objection

    def looking_together(*arguments):
        if (found := objection(*arguments)) is None:
            both_have_looked.wait()
        return found

    monkeypatch.setattr(replacement, "objection", looking_together)
    with ThreadPoolExecutor(2) as pool:
        added = [pool.submit(commands.add, open_model(location), folder, force=False) for folder in folders]
    assert {type(each.exception()) for each in added} == {type(None), HeldBackError}
    assert len(store.versions()) == 1


def test_a_version_that_is_overtaken_is_approved_again_and_gets_the_highest_number(store, location, spotter):
    seen = []

    def approve():
        seen.append(store.versions())
        if len(seen) < 3:
            open_model(location).publish(spotter)

    number = store.publish(spotter, approve)
    assert (store.versions(), len(seen[-1])) == ([*seen[-1], number], 2)


def test_a_class_from_one_slip_of_the_hand_blocks_no_rollback(store, spotter, publish, command):
    publish()
    publish(classes=["red", "green", "\\"], provenance=DEFAULT | {"origin": "trained", "stray_classes": ["\\"]})
    command("pin", 2)
    command("canary", 1)
    assert "Published version 3" in command("add", spotter)


@pytest.mark.parametrize("words", ["add missing", "pin 1", "unpin", "canary 1", "shadow --end", "prune", "optimize 1"])
def test_a_command_that_writes_says_first_that_it_cannot(monkeypatch, words):
    with forbidden_folder() as folder:
        monkeypatch.setattr(sys, "argv", ["store", "--store", str(folder), *words.split()])
        with pytest.raises(UserError, match=f"Cannot write to the store, {folder}: .* belongs to"):
            main()


def test_a_bucket_that_cannot_be_written_stops_a_publisher_before_its_work(url, service):
    store_from(argparse.Namespace(store=url, name=None))
    assert not open_model(url).exists()
    service.refuse("pipe_file")
    with pytest.raises(UserError, match="cannot be written to"):
        store_from(argparse.Namespace(store=url, name=None))


@pytest.mark.parametrize(
    ("fault", "status"),
    [(ConnectionError("refused"), 75), (OSError(errno.EBUSY, "Slow down"), 75), (PermissionError("Access denied"), 1)],
)
def test_a_bucket_that_is_down_is_worth_another_try_and_one_that_refuses_is_not(url, service, fault, status):
    service.before = Mock(side_effect=fault)
    with pytest.raises(UserError) as raised:
        open_model(url).versions()
    assert exit_status(raised.value) == status


def test_unpin_is_refused_if_nothing_could_be_served_then(store, publish, command):
    rollout.pin(store, publish(provenance=DEFAULT))
    publish(self_test=WRONG_SELF_TEST)
    with pytest.raises(BadVersionError, match="Version 2 would be live, but is broken"):
        command("unpin")
    assert store.pinned() == 1


@pytest.mark.parametrize(
    ("live", "new", "cause"),
    [
        ({}, {"classes": FRUIT}, "lacks classes of the live version 1: red, green, blue"),
        ({}, {"classes": ["red", "green", "plum"]}, "version 1: blue"),
        ({}, {"provenance": DEFAULT}, "the default model would displace your version 1"),
        ({"provenance": DEFAULT}, {"provenance": DEMO}, "the demo would displace version 1"),
    ],
)
def test_add_displaces_no_model_of_another_job_unless_forced(
    store, spotter, publish, command, tmp_path, live, new, cause
):
    publish(**live)
    folder = variant(spotter, tmp_path / "new", **new)
    with pytest.raises(HeldBackError, match=rf"(?s){cause}.*--name.*--force") as refusal:
        command("add", folder)
    assert (refusal.value.exit_code, store.versions()) == (3, [1])
    assert "Published version 2" in command("add", folder, "--force")


@pytest.mark.parametrize("live", [{"provenance": DEFAULT}, {"provenance": DEMO}, {"classes": ["Apple"]}])
def test_add_replaces_the_default_model_the_demo_and_a_model_of_fewer_classes(
    spotter, publish, command, tmp_path, live
):
    publish(**live)
    assert "Published version 2" in command("add", variant(spotter, tmp_path / "new", classes=FRUIT))


def test_a_canary_needs_the_live_versions_classes_and_a_shadow_does_not(store, publish, command):
    rollout.pin(store, publish())
    publish(classes=FRUIT), publish(classes=FRUIT)
    with pytest.raises(HeldBackError, match="version 2 lacks classes of the live version 1"):
        command("canary", 2)
    assert store.routing() == Routing(pinned=1)
    command("shadow", 2)
    command("pin", 3)
    command("canary", 2)
    assert "The canary has ended." in command("pin", 1)
    command("canary", 2, "--force")
    assert store.trial("canary").version == 2


def test_a_canary_of_the_live_version_sends_no_traffic_to_the_default_model(store, publish, command):
    publish(provenance=DEFAULT), publish()
    with pytest.raises(UserError, match="no good version to try version 2 against"):
        command("canary", 2)
    assert store.routing() == Routing()


@pytest.mark.parametrize("record", ["kept", "never written"])
def test_a_deleted_versions_number_is_not_used_again(store, spotter, three, command, location, record):
    files = fsspec.url_to_fs(location)[0]
    if record == "never written":
        rollout.pin(store, 3)
        files.rm(f"{location}/last-version.txt")
    files.rm(f"{location}/3", recursive=True)
    files.pipe_file(f"{location}/.changed", b"by hand")
    assert "Published version 4" in command("add", spotter)


def test_a_malformed_pin_stops_a_publisher_before_its_work(location, put):
    put("pinned", b"two")
    with pytest.raises(UserError, match="not a version number"):
        store_from(argparse.Namespace(store=location, name=None))


@pytest.mark.parametrize("promotion", ["pin 3", "unpin"])
def test_from_shadow_to_canary_to_live_and_back(store, three, command, promotion):
    command("pin", 2)
    command("shadow", 3)
    command("canary", 3)
    assert (store.trial("shadow"), store.trial("canary").version) == (None, 3)
    command(*promotion.split())
    assert store.live()[0] == 3
    command("pin", 2)
    assert store.routing() == Routing(pinned=2)


def test_a_trial_needs_two_good_versions(store, spotter, command, put):
    store.publish(spotter)
    put("2/manifest.json", b"{")
    for version, cause in ((1, "no good version"), (2, "cannot be a canary"), (3, "no version 3")):
        with pytest.raises(UserError, match=cause):
            command("canary", version)
    assert store.routing() == Routing()
    rollout.pin(store, 1)
    with pytest.raises(UserError, match="Version 1 is live"):
        command("canary", 1)


@in_a_folder
@pytest.mark.parametrize("share", ["0", "10", "-0.1", "nan", "101%", "half"])
def test_a_share_out_of_range_is_refused(command, capsys, share):
    with pytest.raises(SystemExit):
        command("canary", 3, f"--share={share}")
    assert "write 0.1 or 10%" in capsys.readouterr().err


@in_a_folder
def test_a_mistyped_flag_changes_nothing(store, three, command):
    with pytest.raises(SystemExit):
        command("prune", "--keep", 1, "--dry-run")
    assert store.versions() == [1, 2, 3]


def test_a_broken_canary_file_stops_prune_but_not_a_rollback(store, three, command, put):
    put("canary.json", b'{"format": 2, "version": 1, "share": 0.5}')
    with pytest.raises(UserError, match="does not know its format"):
        command("prune", "--keep", 1)
    command("pin", 1)
    command("canary", "--end")
    assert (store.versions(), store.routing()) == ([1, 2, 3], Routing(pinned=1))


@pytest.mark.parametrize(("source", "live"), [(3, 4), (1, 3)])
def test_optimize_publishes_the_childs_copy_but_rolls_nothing_back(store, three, command, monkeypatch, source, live):
    self_test = children.run

    def child(module, version, result=None, *flags, **options):
        if module == "model.inference":
            return self_test(module, version, **options)
        assert (module, version, flags) == (
            "training.optimize",
            store.path(source),
            ("--format", "voc", "--data=photos", "--data=more"),
        )
        return shutil.copytree(version, result)

    monkeypatch.setattr(children, "run", child)
    assert "Published version 4" in command("optimize", source, "--data", "photos", "--data", "more", "--format", "voc")
    assert store.live()[0] == live


@pytest.mark.parametrize(
    ("body", "cause"),
    [("raise UserError('first error: second')", "^first error: second$"), ("os._exit(9)", "status 9")],
)
def test_a_childs_failure_arrives_whole(tmp_path, monkeypatch, body, cause):
    (tmp_path / "child.py").write_text(
        f"import os\nfrom model.errors import UserError, run_command\ndef main():\n    {body}\nrun_command(main)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(UserError, match=cause):
        children.run("child")
