import pytest
from allocation.failing import FAILING_BINARY, Allocator
from support.grpc_port import GrpcDaemon
from support.protocols import Caller

FLAGS = "--threads", 1, "--poll-ms", 0, "--timeout-ms", 0


@pytest.fixture
def allocator(tmp_path, lasting):
    steered = Allocator(tmp_path / "counters", for_good=lasting == "for good")
    yield steered
    print(f"{steered.failures} allocations failed in turn")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def flags():
    return ()


@pytest.fixture
def daemon(root, allocator, flags):
    with GrpcDaemon(
        "--models", root, *FLAGS, *flags, env=allocator.env, binary=FAILING_BINARY, wait_ready=False
    ) as running:
        running.client.request("POST", "/admin/reload").ok()  # it has started, and has no model yet
        running.client.close()
        yield running


@pytest.fixture
def caller(daemon):
    with Caller(daemon) as connected:
        yield connected
