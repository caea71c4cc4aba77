import pytest
from limits.capped import CappedDaemon
from support.protocols import Caller

from server import samples


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    root, models = tmp_path_factory.mktemp("limits"), samples.all_models()
    for name in "plus", "spin", "zeros", "echo_float", "echo_string":
        samples.put(root / f"{name}.onnx", models[name])
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    with CappedDaemon(repository, "--max-body-mb", 1, "--request-memory-mb", 16) as running:
        yield running


@pytest.fixture
def caller(daemon):
    with Caller(daemon) as connected:
        yield connected
