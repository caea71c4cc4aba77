"""Scheduling, batching, overload and draining.

Workers are held by runs that end when their client leaves, so no test depends on how fast things go."""

import gzip
import json
import resource
import select
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from server.samples import CHAIN_LENGTH, FOREVER, error_of
from support.client import PROTOBUF, Client, PredictResponse, arrays_of, predict_request
from support.daemon import Daemon, wait_until
from support.launch import free_port
from support.paths import DEMO

from server import samples

pytestmark = pytest.mark.concurrency
SMALL = {"inputs": [[1, 2]]}


@pytest.fixture(scope="module")
def models(tmp_path_factory, sample_repository):
    root = tmp_path_factory.mktemp("load")
    for name in "plus", "spin", "zeros", "total", "echo_float", "zipmap":
        (root / f"{name}.onnx").symlink_to(sample_repository / f"{name}.onnx")
    (root / "digits").symlink_to(DEMO / "digits")
    return root


def await_metric(daemon, name, value, **labels):
    daemon.wait_until(lambda: daemon.client.metric(name, **labels) == value, f"{name} to be {value}")


def occupy(daemon, workers):
    clients = [daemon.connect().begin("spin", {"inputs": FOREVER}) for _ in range(workers)]
    await_metric(daemon, "onnxd_runs_in_progress", workers, model="spin")
    return clients


def has_answer(client):
    return bool(select.select([client.connection.sock], [], [], 0)[0])


def test_concurrent_clients_get_their_own_answers(models):
    def work(seed):
        rng, client = np.random.default_rng(seed), daemon.connect()
        for i in range(12):
            x = rng.integers(0, 1000, (rng.choice([1, 2, 700, 3000]), 2)).astype(np.float32)
            assert (
                client.predict("plus", {"x": x}, "json" if i % 4 == 0 else "protobuf")["y"] == x + 1
            ).all()
            assert (client.predict("zipmap", {"x": x[:600]})["scores"] == x[:600]).all()
            assert client.predict("total", {"x": x[:, 0]})["y"] == x[:, 0].sum()

    with Daemon(models, "--threads", 3, "--io-threads", 2) as daemon, ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_a_small_model_answers_while_every_worker_is_in_a_long_run(models):
    with Daemon(models, "--threads", 2, "--timeout-ms", 0) as daemon:
        long_runs = occupy(daemon, 2)
        seven = (DEMO / "seven.json").read_bytes()
        for body in seven, seven.ljust(100000):  # the second is too large to be served without a worker
            assert daemon.client.post("digits", body).ok().json()["predictions"][0]["digit"] == 7
        daemon.client.get("/v2/health/ready").ok()
        assert not any(map(has_answer, long_runs))
        for client in long_runs:
            client.close()
        await_metric(daemon, "onnxd_requests_total", 2, model="spin", status=499)
        await_metric(daemon, "onnxd_runs_in_progress", 0)


def test_deadlines_stop_running_and_waiting_work(models):
    with Daemon(models, "--threads", 1, "--timeout-ms", 100) as daemon:
        for client in [daemon.connect().begin("spin", {"inputs": FOREVER}) for _ in range(3)]:
            assert "--timeout-ms" in error_of(client.receive(), 504)
        await_metric(daemon, "onnxd_runs_in_progress", 0)


def test_a_full_queue_refuses_only_its_own_model(models):
    with Daemon(models, "--threads", 1, "--max-queue", 2, "--timeout-ms", 0) as daemon:
        [running] = occupy(daemon, 1)
        leaving, staying = (daemon.connect().begin("spin", {"inputs": 3}) for _ in range(2))
        await_metric(daemon, "onnxd_queue_depth", 2)
        refused = daemon.client.post("spin", b" " * 3000000)
        assert "--max-queue" in error_of(refused, 429) and refused.headers["Retry-After"] == "1"
        daemon.client.post("plus", SMALL).ok()
        leaving.close()
        await_metric(daemon, "onnxd_queue_depth", 1)
        running.close()
        assert staying.receive().ok().json() == {"outputs": 3}


def test_ten_times_capacity(models):
    x = np.arange(1 << 18, dtype=np.float32).reshape(-1, 2)
    body, budget_mb = predict_request({"x": x}).SerializeToString(), 16

    def flood(client):
        replies = [client.post("plus", body, PROTOBUF) for _ in range(4)]
        for reply in replies:
            assert (
                reply.status == 429
                or (arrays_of(PredictResponse.FromString(reply.ok().body))["y"] == x + 1).all()
            )
        return [reply.status for reply in replies]

    limits = ["--threads", 1, "--max-queue", 4, "--total-memory-mb", budget_mb]
    with Daemon(models, *limits) as daemon, ThreadPoolExecutor(50) as pool:
        before = daemon.memory_mb("VmHWM")
        floods = [pool.submit(flood, daemon.connect()) for _ in range(50)]
        while not all(f.done() for f in floods):
            daemon.client.get("/v2/health/ready").ok()
            assert daemon.client.metric("onnxd_request_memory_bytes") <= budget_mb << 20
        assert 200 in {status for f in floods for status in f.result()}
        assert daemon.is_sanitized() or daemon.memory_mb("VmHWM") - before < budget_mb + 8


def test_two_thousand_connections(models):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Daemon(models, "--client-timeout-ms", 10**7) as daemon:
        clients = [daemon.connect().begin("plus", {"inputs": [[i, 0]]}) for i in range(2000)]
        assert [client.receive().ok().json()["outputs"][0][0] for client in clients] == list(range(1, 2001))
        assert daemon.client.metric("onnxd_connections") == 2001
        for client in clients:
            client.close()


def chain_request(seed, size, rows=1, index=1, **options):
    """Compressed, so that it goes to a worker; and the outputs to expect."""
    rng = np.random.default_rng(seed)
    x = np.stack([np.eye(size, dtype=np.float32)[rng.permutation(size)] for _ in range(rows)])
    body = predict_request({"p0": x, "index": np.full(rows, index)}, **options).SerializeToString()
    return gzip.compress(body, 1), x, index


def run_together(daemon, requests):
    """The replies to requests that all waited behind one long run, and how many runs they took."""
    packed = {"Content-Encoding": "gzip"}
    daemon.client.post("chain", chain_request(0, 2)[0], packed).ok()
    runs = daemon.client.metric("onnxd_batch_size_count")
    blocker = daemon.connect().begin("chain", chain_request(0, 1024)[0], packed)
    await_metric(daemon, "onnxd_runs_in_progress", 1)
    clients = [daemon.connect().begin("chain", body, packed) for body, *_ in requests]
    await_metric(daemon, "onnxd_queue_depth", len(requests))
    blocker.close()
    replies = [client.receive() for client in clients]
    for reply, (_, x, index) in zip(replies, requests, strict=True):
        if index < 3:
            outputs = arrays_of(PredictResponse.FromString(reply.ok().body))
            assert outputs.pop("found").tolist() == [10 * (index + 1)] * len(x)
            assert all((y == np.linalg.matrix_power(x, CHAIN_LENGTH + 1)).all() for y in outputs.values())
    return replies, daemon.client.metric("onnxd_batch_size_count") - runs - 1


def test_batching(tmp_path):
    samples.put(tmp_path / "chain.onnx", samples.chain())
    alike = [chain_request(i, 7, rows=1 + i % 2, index=i % 3) for i in range(6)]
    others = [chain_request(7, 9), chain_request(8, 9), chain_request(9, 7, output_filter=["found"])]
    with Daemon(tmp_path, "--threads", 1, "--batch-ms", 10**7, "--timeout-ms", 0) as daemon:
        assert run_together(daemon, alike[:3] + others + alike[3:])[1] == 3
        replies, _ = run_together(daemon, [*alike[:2], chain_request(0, 7, index=99), *alike[2:]])
        assert "99" in error_of(replies[2])
        for settings, runs in ({"max_batch": 3}, 3), ({"batching": "off"}, 6):
            samples.put(tmp_path / "chain.onnxd.json", json.dumps(settings).encode())
            daemon.client.request("POST", "/admin/reload").ok()
            assert run_together(daemon, alike)[1] == runs


@pytest.mark.parametrize(("mode", "runs"), [("auto", 3), ("on", 1)])
def test_a_model_that_may_mix_rows_is_batched_only_when_forced(tmp_path, mode, runs):
    model = samples.chain()
    model.graph.node[-1].input[1] = "again"
    for source, target in (
        ("back", "again"),
        ("index", "back"),
    ):  # reversing twice is more than analysis sees through
        reverse = samples.parse(f"g () => () {{ {target} = Slice({source}, last, first, axis, last) }}")
        model.graph.node.insert(0, reverse.graph.node[0])
    constants = "g () => () <int64[1] last = {-1}, int64[1] first = {-1000}, int64[1] axis = {0}> {}"
    model.graph.initializer.extend(samples.parse(constants).graph.initializer)
    samples.put(tmp_path / "chain.onnx", model)
    with Daemon(
        tmp_path, "--threads", 1, "--batch-ms", 10**7, "--batching", mode, "--timeout-ms", 0
    ) as daemon:
        assert run_together(daemon, [chain_request(i, 7, index=i) for i in range(3)])[1] == runs


def test_sigterm_finishes_accepted_work(models):
    with Daemon(models, "--threads", 1, "--timeout-ms", 0) as daemon:
        [running] = occupy(daemon, 1)
        waiting = daemon.connect().begin("spin", {"inputs": 5})
        await_metric(daemon, "onnxd_queue_depth", 1)
        probe = daemon.connect()
        probe.get("/v2/health/ready").ok()
        daemon.process.terminate()
        daemon.wait_for_log("finishing")
        assert error_of(probe.get("/v2/health/ready"), 503)
        late = daemon.client.post("plus", SMALL)
        assert error_of(late, 503) and late.headers["Connection"] == "close"
        running.close()
        assert waiting.receive().ok().json() == {"outputs": 5}
        assert daemon.process.wait(300) == 0


HAPROXY = """
defaults
    mode http
    timeout connect 60s
    timeout client 300s
    timeout server 300s
    retries 0
listen replicas
    bind 127.0.0.1:{front}
    stats uri /stats
    option httpchk GET /v2/health/ready
    timeout check 60s
    default-server check inter 50ms fall 1 rise 1
    server r0 127.0.0.1:{ports[0]}
    server r1 127.0.0.1:{ports[1]}
"""


def proxy_sees(front, replica, state):
    try:
        rows = Client(front).get("/stats;csv").body.decode().splitlines()
    except ConnectionError:
        return False
    fields = next(row for row in rows if row.startswith(f"replicas,r{replica},")).split(",")
    return fields[17] == state and (state == "UP" or fields[4] == "0")  # and it has no session left


def test_rolling_restart_behind_haproxy(tmp_path, models):
    """The test ends the grace time when HAProxy has noticed, as a long enough one would."""

    def hammer(client):
        while not done.is_set():
            assert client.post("plus", SMALL).ok().json() == {"outputs": [[2, 3]]}

    def await_traffic(replica):
        wait_until(
            lambda: (
                proxy_sees(front, replica, "UP") and replicas[replica].client.metric("onnxd_requests_total")
            )
        )

    flags, done = [models / "plus.onnx", "--grace-ms", 10**7], threading.Event()
    replicas, front = [Daemon(*flags) for _ in range(2)], free_port()
    (tmp_path / "haproxy.cfg").write_text(HAPROXY.format(front=front, ports=[r.port for r in replicas]))
    with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", tmp_path / "haproxy.cfg"]) as proxy:
        try:
            wait_until(lambda: proxy_sees(front, 0, "UP"))
            with ThreadPoolExecutor(4) as pool:
                clients = [pool.submit(hammer, Client(front)) for _ in range(4)]
                try:
                    for i in 0, 1:
                        await_traffic(i)
                        replicas[i].process.terminate()
                        wait_until(lambda i=i: proxy_sees(front, i, "DOWN"))
                        replicas[i].process.send_signal(2)
                        replicas[i].stop()
                        replicas[i] = Daemon(*flags, "--port", replicas[i].port)
                        await_traffic(i)
                finally:
                    done.set()
                for client in clients:
                    client.result()
        finally:
            proxy.kill()
            for replica in replicas:
                replica.kill()
