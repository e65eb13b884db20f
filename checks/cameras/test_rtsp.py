import csv
import itertools
import json
import signal
import subprocess
import sys
import time
from datetime import datetime

import av
import pytest

from rcnn_serve import Predictor, UserError
from rcnn_serve.video import addresses, connecting
from rcnn_serve.video.camera_group import CameraGroup
from tests.support.waiting import ROOT, wait_for


def opened(address, note=print):
    return CameraGroup({addresses.name(address): address}, 1, None, pytest.fail, note)


def crossed(line):
    return sum(sum(counts.values()) for counts in line["lines"]["door"].values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_counts_carry_on_through_a_restart_and_a_signal_leaves_valid_files(number, server, spotter, tmp_path):
    flags = ["--model", spotter, "--line", "door=64,0,64,96", "--draw", "--crops", "--out", tmp_path]
    command = [sys.executable, "-m", "rcnn_serve.predict", server.address, *flags]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job and its children would ignore it
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = map(json.loads, process.stdout)
            before = next(line for line in lines if crossed(line) >= 2)
            server.stop()
            server.start()
            after = next(line for line in lines if crossed(line) >= crossed(before) + 3)
        finally:
            process.send_signal(number)
            try:
                errors = process.communicate(timeout=60)[1]
            finally:
                process.kill()
    assert process.returncode == 128 + number
    assert datetime.fromisoformat(before["clock"]) < datetime.fromisoformat(after["clock"])
    assert ("Trying again" in errors, "is back" in errors, "line  class  in  out" in errors) == (True, True, True)

    saved = [json.loads(line) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]
    with (tmp_path / "crossings.csv").open(encoding="utf-8-sig") as file:
        assert len([datetime.fromisoformat(row["clock"]) for row in csv.DictReader(file)]) >= crossed(after)
    with av.open(str(tmp_path / f"drawn/127.0.0.1_{server.port}_door.mp4")) as drawn:
        assert len(list(drawn.decode())) == pytest.approx(len(saved), abs=1)
    written = b"".join(bytes(path) + path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cr" not in written + errors.encode()


def test_a_slow_reader_is_never_a_second_behind_the_camera(server, spotter):
    delays = []
    for result in itertools.islice(Predictor(spotter).stream(server.address), 8):
        # The patch's place says which frame this is, but for its direction: the later of the two is not assumed.
        step, newest = round((result.boxes[0, 0] - 10) / 4), len(server.sent)
        sent = [server.sent[n] for n in range(max(0, newest - 44), newest) if n % 44 in (step, 44 - step)]
        delays.append(time.time() - max(sent))
        time.sleep(0.4)
    assert max(delays) < 1
    assert result.frame > 50  # so most frames were dropped


def test_a_wrong_password_or_path_says_so(server):
    with pytest.raises(UserError, match=f"^rtsp://127.0.0.1:{server.port}/door refuses the user name or the password"):
        opened(server.address.replace("s3cr", "wrong"))
    with pytest.raises(UserError, match="has no stream at that path"):
        opened(f"{server.address}s")


def test_a_stalled_server_times_out_and_is_picked_up_again(server, monkeypatch):
    monkeypatch.setattr(connecting, "TIMEOUT_SECONDS", 2)
    camera = opened(server.address, (notes := []).append)
    server.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: any("has sent no video" in note for note in notes), seconds=30)
    server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: any("is back" in note for note in notes), seconds=30)
    camera.close()


def test_tls_needs_a_certificate_that_is_trusted(server, monkeypatch):
    address = f"rtsps://viewer:{server.password}@localhost:{server.tls_port}/door"
    with pytest.raises(UserError, match="certificate"):
        opened(address)
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    camera = opened(address)
    camera.close()
    assert camera.cameras[0].size == (128, 96)


def test_several_cameras_each_count_by_their_own_line(server, spotter, tmp_path):
    tables = (
        f'[cameras.{name}]\nsource = "{server.address}"\nlines.door = [{x}, 0, {x}, 96]\n'
        for name, x in (("a", 64), ("b", 124))
    )
    (tmp_path / "site.toml").write_text("".join(tables))
    flags = ["--cameras", tmp_path / "site.toml", "--model", spotter, "--frames", "100"]
    printed = subprocess.check_output([sys.executable, "-m", "rcnn_serve.predict", *flags], cwd=ROOT, timeout=120)
    last = {line["name"]: line for line in map(json.loads, printed.splitlines())}
    assert (crossed(last["a"]) >= 3, crossed(last["b"])) == (True, 0)
