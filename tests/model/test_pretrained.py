"""The first download, from a hub on loopback."""

import hashlib
import os
import pty
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.waiting import ROOT

WEIGHTS = bytes(range(256)) * 100_000
DIGEST, REVISION = hashlib.sha256(WEIGHTS).hexdigest(), "a" * 40
FETCH = f"""
import dataclasses
from model import presets, pretrained
source = dataclasses.replace(presets.DETR_TRUNK, revision="{REVISION}", sha256="{DIGEST}")
print(pretrained.fetch(source).stat().st_size)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"ETag": DIGEST, "X-Repo-Commit": REVISION, "Content-Length": len(WEIGHTS)}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(WEIGHTS[:-1000])
            self.server.nearly_done.set()
            self.server.may_finish.wait(180)
            self.wfile.write(WEIGHTS[-1000:])


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.nearly_done, server.may_finish = threading.Event(), threading.Event()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": tmp_path, "NO_PROXY": "*"}
        server.fetch = lambda stdout: subprocess.Popen(
            [sys.executable, "-c", FETCH], stdout=stdout, cwd=ROOT, env=variables
        )
        yield server
        server.may_finish.set()
        server.shutdown()


def test_a_download_that_was_killed_is_whole_after_the_next_try(hub):
    with hub.fetch(subprocess.DEVNULL) as first:
        assert hub.nearly_done.wait(180)
        first.kill()
    hub.may_finish.set()
    lines = hub.fetch(subprocess.PIPE).communicate()[0].decode().splitlines()
    assert (lines[0], lines[-1]) == ("Downloading pretrained weights: 0 of 26 MB", str(len(WEIGHTS)))


def test_a_terminal_gets_a_bar(hub):
    hub.may_finish.set()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    assert hub.fetch(theirs).wait() == 0
    assert b"Downloading pretrained weights: 100%|" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
