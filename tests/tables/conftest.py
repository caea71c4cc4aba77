import pytest
from support.daemon import Daemon

from tables.models import write_repository


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return write_repository(tmp_path_factory.mktemp("tables"))


@pytest.fixture(scope="module")
def client(repository):
    with Daemon("--models", repository, "--poll-ms", 0, "--threads", 2) as daemon:
        yield daemon.client
