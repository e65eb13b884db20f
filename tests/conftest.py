import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from model import runtime

# The tests run side by side on small tensors, where more threads would only spin.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
runtime.prepare()
runtime.compile_sooner()
os.environ["XLA_FLAGS"] += " --xla_backend_optimization_level=0"  # these programs take longer to compile than to run
for _name in [name for name in os.environ if name.startswith("DETECTOR_") and name != "DETECTOR_WEIGHTS_DIR"]:
    del os.environ[_name]

settings.register_profile("suite", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("suite")


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium", help="for the page's tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Files with many slow tests start first, so that no worker is left alone with one at the end."""
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path])


@pytest.fixture(scope="session")
def spotter(tmp_path_factory):
    """A version folder whose model finds one patch of each primary colour."""
    from tests.support import spotter

    return spotter.build(tmp_path_factory.mktemp("spotter") / "version", onnx=True)


@pytest.fixture(scope="session")
def trunk_file():
    """The default model's pretrained trunk, from the hub's cache or the hub."""
    from model import presets
    from tests.support.hub import fetched

    return fetched(presets.DETR_TRUNK)


@pytest.fixture(scope="session")
def outliner(tmp_path_factory, spotter):
    """The spotter with a mask head, which marks whatever is not grey."""
    from tests.support import outliner

    return outliner.build(spotter, tmp_path_factory.mktemp("outliner") / "version")
