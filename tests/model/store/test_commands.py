import json
import shutil

import pytest

from model.errors import UserError
from model.store import children
from model.store.routing import Routing
from model.store.versions import BadNameError, open_store
from tests.support.spotter import variant

WRONG_SELF_TEST = [{"box": [0, 0, 5, 5], "score": 0.9, "class_index": 0}]
in_a_folder = pytest.mark.parametrize("location", ["folder"], indirect=True)


@pytest.fixture
def three(store, spotter):
    for _ in range(3):
        store.publish(spotter)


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
def test_add_refuses_a_version_that_fails_its_self_test(store, spotter, command, tmp_path):
    with pytest.raises(UserError, match="failed its self-test"):
        command("add", variant(spotter, tmp_path / "wrong", self_test=WRONG_SELF_TEST))
    assert store.versions() == []


def test_list_shows_the_data_the_date_and_the_scores_and_keeps_a_name_on_its_line(
    store, spotter, command, put, tmp_path
):
    origin = {"origin": "trained", "preset": "default", "data": "cards\n9", "created": "2026-03-04T05:06:07+00:00"}
    store.publish(variant(spotter, tmp_path / "v", provenance=origin, metrics={"map50": 0.8126, "map": 0.5}))
    put("2/manifest.json", (spotter / "manifest.json").read_bytes())
    first, second = command("list").splitlines()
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
        open_store(tmp_path, name)


@pytest.mark.parametrize("role", ["canary", "shadow"])
def test_a_trial_pins_the_version_before_it_so_that_its_end_does_not_promote_it(store, three, command, role):
    assert "Pinned version 2" in command(role, 3, "--share", "25%")
    assert (store.trial(role).version, store.trial(role).share) == (3, 0.25)
    assert marks(command("list")) == ["", "live)  (pinned)", f"{role}, 25%)"]
    command(role, "--end")
    assert store.routing() == Routing(pinned=2)


@pytest.mark.parametrize("promotion", ["pin 3", "unpin"])
def test_from_shadow_to_canary_to_live_and_back(store, three, command, promotion):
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
    for version, cause in ((1, "only good version"), (2, "cannot be a canary"), (3, "no version 3")):
        with pytest.raises(UserError, match=cause):
            command("canary", version)
    assert store.routing() == Routing()
    store.pin(1)
    with pytest.raises(UserError, match="it is live"):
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


def test_prune_keeps_the_pinned_a_canary_a_shadow_and_a_newer_format(store, spotter, command, put):
    for _ in range(6):
        store.publish(spotter)
    put("7/manifest.json", json.dumps({"format": 99}).encode())
    store.pin(2)
    store.start_trial("canary", 3, 0.1)
    store.start_trial("shadow", 5, 0.1)
    command("prune", "--keep", 0)
    assert store.versions() == [2, 3, 5, 6, 7]


@in_a_folder
def test_prune_keeps_the_newest_version_that_really_works(store, spotter, three, command):
    variant(spotter, store.path(4), self_test=WRONG_SELF_TEST)
    command("prune", "--keep", 1)
    assert store.versions() == [3, 4]


@pytest.mark.parametrize(("source", "live"), [(3, 4), (1, 3)])
def test_optimize_publishes_the_childs_copy_but_rolls_nothing_back(store, three, command, monkeypatch, source, live):
    def child(module, version, result, *flags):
        assert (module, version, flags) == (
            "training.optimize",
            store.path(source),
            ("--format", "voc", "--data=photos"),
        )
        shutil.copytree(version, result)

    monkeypatch.setattr(children, "run", child)
    assert "Published version 4" in command("optimize", source, "--data", "photos", "--format", "voc")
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
