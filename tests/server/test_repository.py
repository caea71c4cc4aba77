"""Finding, reloading and retiring models."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from server.samples import FOREVER, error_of, heavy_plus, plus, put, spin
from support.daemon import Daemon
from support.task_folders import small_tokenizer, text_files, write_files


def amount(client, model):
    """Which `plus` answers; or the status, negated."""
    reply = client.post(model, {"inputs": [[0, 0]]})
    return reply.json()["outputs"][0][0] if reply.status == 200 else -reply.status


def states(client, model):
    versions = client.get(f"/v1/models/{model}").ok().json()["model_version_status"]
    return {int(v["version"]): (v["state"], v["status"]["error_message"]) for v in versions}


def reload(client):
    client.request("POST", "/admin/reload").ok()


def test_layouts(tmp_path):
    root = tmp_path / "models"
    files = ["a/1/model.onnx", "a/0010/model.onnx", "a/9/model.onnx", "b/model.onnx", "c.onnx"]
    files += [
        "d/3/model.onnx/model.onnx",
        "e/onnx/model.onnx",
        "f/2/export.onnx",
        ".g/model.onnx",
        "a/v11/model.onnx",
    ]
    for i, file in enumerate(files):
        put(root / file, plus(i))
    (root / "a" / "config.pbtxt").write_text("max_batch_size: 8")
    (root / "e" / "config.json").write_text('{"hidden_size": 4}')
    with Daemon(put(tmp_path / "lone.v2.onnx", plus(50)), "--models", root) as daemon:
        client = daemon.client
        reload(client)
        assert client.get("/v1/models").json()["models"] == ["a", "b", "c", "d", "e", "f", "lone.v2"]
        names = [
            "a/versions/1",
            "a",
            "a/versions/9",
            "b/versions/1",
            "c/versions/1",
            "d",
            "e",
            "f",
            "lone.v2",
        ]
        assert [amount(client, name) for name in names] == [0, 1, 2, 3, 4, 5, 6, 7, 50]
        assert "config.pbtxt" not in daemon.log and daemon.log.count("v11") == 1
    tensorflow = {"ONNXD_MODELS": tmp_path / "absent", "MODEL_BASE_PATH": root, "MODEL_NAME": "b"}
    with Daemon(env=tensorflow) as daemon:
        assert daemon.client.get("/v1/models").json()["models"] == ["b"]


def test_a_broken_file_never_replaces_a_working_one(tmp_path):
    put(tmp_path / "m/1/model.onnx", plus(1))
    put(tmp_path / "never.onnx", b"version https://git-lfs.github.com/spec/v1\n")
    half = plus(2).SerializeToString()[:40]
    with Daemon("--models", tmp_path, "--poll-ms", 10) as daemon:
        client = daemon.client
        assert "failed to load" in error_of(client.post("never", {"inputs": 1}), 503)
        assert not client.get("/v1/models/never").json()["ready"]
        for version, state in (1, "AVAILABLE"), (2, "END"):
            put(tmp_path / f"m/{version}/model.onnx", half)
            daemon.wait_until(lambda v=version: states(client, "m").get(v, ("", ""))[1])
            assert (states(client, "m")[version][0], amount(client, "m")) == (state, 1)
        shutil.rmtree(tmp_path / "m/1")
        reload(client)
        assert amount(client, "m") == 1  # its only successor is broken
        (tmp_path / "m/2/model.onnx").write_bytes(plus(2).SerializeToString())
        daemon.wait_until(lambda: states(client, "m") == {2: ("AVAILABLE", "")})
        assert (amount(client, "m"), amount(client, "m/versions/1")) == (2, -404)
        shutil.rmtree(tmp_path / "m")
        daemon.wait_until(lambda: amount(client, "m") == -404)


def test_sighup_follows_swapped_links_and_survives_a_missing_repository(tmp_path):
    root = tmp_path / "models"
    for i in 1, 2:
        put(root / f"..{i}" / "m.onnx", plus(i))
    (root / "..data").symlink_to("..1")
    (root / "m.onnx").symlink_to("..data/m.onnx")
    with Daemon("--models", root, "--poll-ms", 0) as daemon:
        (root / "..next").symlink_to("..2")
        (root / "..next").replace(root / "..data")
        assert amount(daemon.client, "m") == 1
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: amount(daemon.client, "m") == 2)
        root.rename(tmp_path / "away")
        reload(daemon.client)
        assert amount(daemon.client, "m") == 2 and "stay as they are" in daemon.log


def test_a_version_must_pass_its_test_data(tmp_path):
    put(tmp_path / "m/1/model.onnx", plus(1))
    put(tmp_path / "m/2/model.onnx", plus(2))
    for name, value in ("input_0", 0), ("output_0", 2.1):
        put(
            tmp_path / f"m/2/test_data_set_0/{name}.pb",
            numpy_helper.from_array(np.full((1, 2), value, np.float32)),
        )
    with Daemon("--models", tmp_path, "--poll-ms", 10) as daemon:
        assert amount(daemon.client, "m") == 1
        assert (
            "test_data_set_0: output 'y': element 0 is 2, expected 2.09" in states(daemon.client, "m")[2][1]
        )
        put(
            tmp_path / "m/2/test_data_set_0/output_0.pb",
            numpy_helper.from_array(np.full((1, 2), 2, np.float32)),
        )
        daemon.wait_until(lambda: amount(daemon.client, "m") == 2)


def test_changed_weights_are_loaded(tmp_path):
    onnx.save(heavy_plus(1, 1), tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    with Daemon(tmp_path / "m.onnx", "--poll-ms", 10) as daemon:
        put(tmp_path / "m.onnx.data", np.full(1 << 18, 5, np.float32).tobytes())
        daemon.wait_until(lambda: amount(daemon.client, "m") == 5)


def test_policy_and_labels(tmp_path):
    for version in 1, 2, 3:
        put(tmp_path / f"m/{version}/model.onnx", plus(version))
    put(tmp_path / "m/4/model.onnx", b"broken")
    put(tmp_path / "m/onnxd.json", b'{"lables": {}}')
    with Daemon("--models", tmp_path, "--poll-ms", 0, wait_ready=False) as daemon:
        client = daemon.client
        reload(client)

        def served(settings):
            put(tmp_path / "m/onnxd.json", json.dumps(settings).encode())
            reload(client)
            return [amount(client, f"m{s}") for s in ("", "/versions/1", "/versions/2", "/labels/stable")]

        assert "did you mean labels?" in error_of(client.post("m", {"inputs": 1}), 503)
        assert served({"labels": {"stable": 2}}) == [3, 1, 2, 2]
        assert served({"versions": {"latest": 2}}) == [3, -404, 2, -404]
        assert served({"versions": [1], "labels": {"stable": 1}}) == [1, 1, -404, 1]
        assert served({"versions": "newest"}) == [1, 1, -404, 1]
        assert '"versions"' in client.get("/v1/models/m").json()["settings_error"]
        assert served({"versions": "latest"}) == [3, -404, -404, -404]


@pytest.mark.concurrency
def test_lazy_loading_evicts_the_least_recently_used(tmp_path):
    for i, name in enumerate("abc"):
        put(tmp_path / f"{name}.onnx", heavy_plus(i, 2))
    put(tmp_path / "broken.onnx", b"broken")
    with Daemon("--models", tmp_path, "--lazy-load", "--model-memory-mb", 5) as daemon:
        client = daemon.client

        def resident():
            return "".join(name for name in "abc" if client.metric("onnxd_model_memory_bytes", model=name))

        assert resident() == ""
        assert [amount(client, name) for name in "aba"] == [0, 1, 0] and resident() == "ab"
        assert list(client.signature("c")["inputs"]) == ["x"] and resident() == "ac"
        assert amount(client, "broken") == -503
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda name: amount(daemon.connect(), name), "abc" * 8)) == [0, 1, 2] * 8


def test_lazy_loading_counts_tokenizers(tmp_path):
    """The words alone take over 2 MiB, and the weights a few KiB."""
    tokenizer = small_tokenizer()
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"{i:090}": i for i in range(len(vocabulary), 25000)}
    for name in "ab":
        write_files(tmp_path / name, text_files("sequence", ["no", "yes"], tokenizer=tokenizer))
    with Daemon("--models", tmp_path, "--lazy-load", "--model-memory-mb", 4) as daemon:
        for name in "ab":
            assert daemon.client.get(f"/v1/models/{name}/metadata").ok().json()["task"]
        assert daemon.client.metric("onnxd_model_memory_bytes", model="a") == 0
        assert daemon.client.metric("onnxd_model_memory_bytes", model="b") > 25000 * 90


@pytest.mark.concurrency
def test_clients_that_leave_wait_for_a_lazy_load_no_more(tmp_path):
    put(tmp_path / "endless/model.onnx", spin())
    put(tmp_path / "endless/test_data_set_0/input_0.pb", numpy_helper.from_array(np.array(FOREVER)))
    put(tmp_path / "behind.onnx", plus(1))
    with Daemon("--models", tmp_path, "--lazy-load", "--timeout-ms", 0) as daemon:
        metric, clients = daemon.client.metric, []
        for name in "endless", "behind", "endless":
            clients.append(daemon.connect().begin(name, {"inputs": 1}))
            daemon.wait_until(lambda: metric("onnxd_queue_depth") == len(clients))
        for client in clients:
            client.close()
        daemon.wait_until(lambda: metric("onnxd_requests_total", status=499) == 3)
        assert metric("onnxd_queue_depth") == metric("onnxd_model_loads_total") == 0


def test_memory_returns_after_a_swap(tmp_path):
    put(tmp_path / "m.onnx", heavy_plus(1, 64))
    with Daemon(tmp_path / "m.onnx", "--poll-ms", 0, env={"ASAN_OPTIONS": "quarantine_size_mb=0"}) as daemon:
        before = daemon.memory_mb()
        put(tmp_path / "m.onnx", plus(2))
        reload(daemon.client)
        assert amount(daemon.client, "m") == 2 and daemon.memory_mb() < before - 48


@pytest.mark.concurrency
def test_a_hundred_swaps_under_load(tmp_path):
    put(tmp_path / "m/0/model.onnx", plus(0))
    done, published = threading.Event(), [0]

    def hammer(client, rows):
        seen = set()
        while not done.is_set():
            oldest = published[0]
            y = client.predict("m", {"x": np.zeros((rows, 2), np.float32)})["y"]
            assert y.shape == (rows, 2) and (y == y[0, 0]).all() and oldest <= y[0, 0] <= published[0] + 1
            seen.add(y[0, 0])
        return seen

    with Daemon("--models", tmp_path, "--poll-ms", 0) as daemon, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(hammer, daemon.connect(), rows) for rows in (1, 3, 2000, 5000)]
        try:
            for i in range(1, 101):  # in turn, a file is overwritten and a new version replaces the old
                put(tmp_path / f"m/{i // 2}/model.onnx", plus(i))
                shutil.rmtree(tmp_path / f"m/{i // 2 - 1}", ignore_errors=True)
                reload(daemon.client)
                published[0] = i
                assert amount(daemon.client, "m") == i
        finally:
            done.set()
        assert len(set().union(*(client.result() for client in clients))) > 1


def test_a_request_finishes_on_the_version_that_it_began_on(tmp_path):
    put(tmp_path / "m.onnx", plus(1))
    with Daemon(tmp_path / "m.onnx", "--poll-ms", 0) as daemon:

        def body():
            yield b'{"inputs": '
            daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes"))
            put(tmp_path / "m.onnx", plus(2))
            reload(daemon.client)
            yield b"[[0, 0]]}"

        assert daemon.connect().post("m", body()).json() == {"outputs": [[1, 1]]}
        assert amount(daemon.client, "m") == 2


def test_not_ready_while_loading(tmp_path, sample_repository):
    put(tmp_path / "a/model.onnx", (sample_repository / "spin.onnx").read_bytes())
    put(tmp_path / "a/test_data_set_0/input_0.pb", numpy_helper.from_array(np.array(10**15)))
    put(tmp_path / "b.onnx", plus(1))
    daemon = Daemon("--models", tmp_path, "--timeout-ms", 0, wait_ready=False)  # its test never ends
    try:
        assert error_of(daemon.client.get("/v2/health/ready"), 503)
        assert "loading" in error_of(daemon.client.post("a", {"inputs": 1}), 503)
        assert states(daemon.client, "b") == {1: ("LOADING", "")}
        daemon.client.get("/v2/health/live").ok()
    finally:
        daemon.stop()
