import pytest
from support.daemon import Daemon

from server import samples


@pytest.fixture(scope="session")
def sample_repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("samples")
    for name, model in samples.all_models().items():
        samples.put(root / f"{name}.onnx", model)
    return root


@pytest.fixture(scope="module")
def daemon(sample_repository):
    with Daemon("--models", sample_repository, "--max-body-mb", 2, "--poll-ms", 0) as running:
        yield running


@pytest.fixture
def client(daemon):
    """A new connection for each test, since some requests end theirs."""
    connection = daemon.connect()
    yield connection
    connection.close()
