import pytest

from tests.support import runs, tiny


@pytest.fixture(scope="session")
def trunk(tmp_path_factory):
    return tiny.write_trunk(tmp_path_factory.mktemp("trunk") / "random.safetensors")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return runs.patches(tmp_path_factory.mktemp("patches"), names=("red", "<b>$blue$"))


@pytest.fixture(scope="session")
def flags(data, trunk):
    return ["--data", data, "--trunk-weights", trunk, "--learning-rate", 0.01, "--log-every", 7, "--patience", 0]


@pytest.fixture(scope="session")
def trained(tmp_path_factory, flags):
    """An unbroken run of 100 steps, published as version 1."""
    schedule = ["--steps", 100, "--checkpoint-every", 20]
    return runs.Run(tmp_path_factory.mktemp("trained"), *flags, *schedule, fresh=True)()
