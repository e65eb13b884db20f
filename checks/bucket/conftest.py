"""A MinIO server on loopback. Every client gets its address and keys, and no other way to find credentials."""

import http.client
import os
import secrets
import socket
import subprocess
import uuid

import fsspec
import pytest

from tests.conftest import spotter  # noqa: F401
from tests.support.waiting import wait_for


class Minio:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.user, self.password, self._folder, self.process = "check", secrets.token_hex(), folder, None

    def start(self):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        environment |= {"MINIO_ROOT_USER": self.user, "MINIO_ROOT_PASSWORD": self.password}
        environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        with (self._folder / "log").open("a") as log:
            command = ["minio", "server", "--address", f"127.0.0.1:{self.port}", self._folder / "data"]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_for(self._is_ready, f"MinIO (see {self._folder / 'log'})", 60)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    server = Minio(folder)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setattr(fsspec.config, "conf", {})
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
            "AWS_ACCESS_KEY_ID": server.user,
            "AWS_SECRET_ACCESS_KEY": server.password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "FSSPEC_CONFIG_DIR": str(folder / "none"),
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        try:
            server.start()
            yield server
        finally:
            if server.process:
                server.stop()


@pytest.fixture
def s3(minio):
    return fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)


@pytest.fixture
def url(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    s3.mkdir(bucket := uuid.uuid4().hex)
    return f"s3://{bucket}/models"
