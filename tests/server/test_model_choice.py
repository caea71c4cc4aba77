"""Which file answers: policies, files that are not whole yet, and versions that do not work."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from server.samples import error_of, heavy_plus, parse, plus, put
from server.test_repository import amount, reload, states
from support.daemon import Daemon

WEIGHTS = 1 << 18  # the floats of heavy_plus(_, 1)


def weights(value):
    return np.full(WEIGHTS, value, np.float32).tobytes()


def put_external(path, value, location):
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(heavy_plus(value, 1), path, save_as_external_data=True, location=location)
    return path.parent / location


def put_versions(folder, numbers):
    for number in numbers:
        put(folder / f"{number}/model.onnx", plus(number))


def served(client, model):
    return sorted(number for number, (state, _) in states(client, model).items() if state == "AVAILABLE")


def answers_for(client, model, seconds):
    end, seen = time.monotonic() + seconds, set()
    while time.monotonic() < end:
        seen.add(amount(client, model))
    return seen


def started(*arguments):
    """A daemon that has tried its models, whether or not it is ready."""
    daemon = Daemon(*arguments, wait_ready=False)
    reload(daemon.client)
    return daemon


def failing(name="x"):
    """Loads, and looks outside its table in every run."""
    return parse(f"""g (float[N, 2] {name}) => (float[N, 2] y) <float[2] t = {{1, 2}}, float far = {{99}}> {{
        moved = Add({name}, far)
        index = Cast<to = 7>(moved)
        y = Gather(t, index) }}""")


POLICIES = {
    "max_batch_size: 8 dynamic_batching { preferred_batch_size: [4, 8] }": [1, 2, 3],
    "max_batch_size: ${not filled in": [1, 2, 3],
    "# version_policy { latest {} }": [1, 2, 3],
    "parameters { key: 'version_policy' value { version_policy { latest {} } } }": [1, 2, 3],
    "version_policy: { all: {} }": [1, 2, 3],
    "version_policy { latest { num_versions: 2 } }": [2, 3],
    "version_policy { latest {} }": [3],
    "version_policy: { specific: { versions: [1, 2] } }": [1, 2],
    "version_policy < specific < versions: 1; versions: 0x3, > >": [1, 3],
    "\ufeffname: 'm' # it's {\r\nversion_policy {\r\n specific { versions: [ 2 ] }\r\n}\r\n": [2],
    'input [{name: "a}#\\"" \'b\' dims: [-1, - 2]}, <dims: []>] [a.b/c] {x: -1.5e+3f}'
    " version_policy{specific{versions:1}}": [1],
}
REFUSED = {
    "version_policy { specific { versions: [1, 2 } }": "line 1: expected ',' or ']'",
    "\nversion_policy { latest {": "line 2: expected '}', but the file ends",
    "version_policy { newest {} }": "one of latest",
    "version_policy { all {} latest {} }": "one of latest",
    "version_policy { latest { num_version: 2 } }": "takes num_versions",
    "version_policy { specific {} }": "a list of versions",
    "version_policy { specific { versions: 1.5 } }": "whole number",
    "version_policy { all {} } version_policy { all {} }": "appears twice",
    "default_model_filename: 'a": "closing quote",
    "default_model_filename: 'a\\": "an escape",
    "default_model_filename: a.onnx": "text in quotes",
    "default_model_filename: '../2/model.onnx'": "in the version's folder",
    "version_policy {}".encode("utf-16-le").decode(): "UTF-16",
}


def test_tritons_version_policy(tmp_path):
    put_versions(tmp_path / "m", [1, 2, 3])
    with Daemon("--models", tmp_path, "--poll-ms", 0) as daemon:
        client = daemon.client

        def configure(text, name="config.pbtxt"):
            put(tmp_path / "m" / name, text.encode())
            reload(client)
            return served(client, "m"), client.get("/v1/models/m").json().get("settings_error", "")

        for text, versions in POLICIES.items():
            assert configure(text) == (versions, "") and amount(client, "m") == versions[-1], text
        for text, cause in REFUSED.items():
            versions, error = configure(text)
            assert versions == [1] and error.startswith("config.pbtxt: ") and cause in error
        configure("version_policy { specific { versions: 2 } }")
        assert configure('{"max_batch": 4}', "onnxd.json") == ([2], "")
        assert configure('{"versions": "all"}', "onnxd.json") == ([1, 2, 3], "")


def test_tritons_file_name(tmp_path):
    put_versions(tmp_path / "m", [1, 2])
    put(tmp_path / "m/1/é small.onnx", plus(7))
    put(tmp_path / "m/1/big/model.onnx", plus(8))
    config = put(tmp_path / "m/config.pbtxt", rb"""default_model_filename: "\u00e9\040sm" '\x61ll.onnx'""")
    with Daemon("--models", tmp_path, "--poll-ms", 0) as daemon:
        assert amount(daemon.client, "m") == 7 and served(daemon.client, "m") == [1]
        for text, expected in (
            (b"default_model_filename: 'big'", 8),
            (b"default_model_filename: '", 8),
            (b"", 2),
        ):
            put(config, text)
            reload(daemon.client)
            assert amount(daemon.client, "m") == expected


def test_settings_outlast_their_rewriting_but_not_their_removal(tmp_path):
    files = {
        "a/onnxd.json": b'{"versions": [1]}',
        "b/config.pbtxt": b"name: 'b'\nversion_policy { specific { versions: 1 } }",
        "c/config.pbtxt": b"name: 'c'\ndefault_model_filename: 'old.onnx'",
    }
    for file, text in files.items():
        put_versions(tmp_path / file[0], [1, 2])
        put(tmp_path / file, text)
    put(tmp_path / "c/2/old.onnx", plus(1))
    with Daemon("--models", tmp_path, "--poll-ms", 5) as daemon:
        client = daemon.client
        for file, text in files.items():
            (tmp_path / file).unlink()
            assert answers_for(client, file[0], 0.1) == {1}
            (tmp_path / file).write_bytes(text[:10])
            assert answers_for(client, file[0], 0.1) == {1}
            (tmp_path / file).write_bytes(text)
        shutil.rmtree(tmp_path / "a")  # and then copied anew, with its settings last
        daemon.wait_until(lambda: "a" not in client.get("/v1/models").json()["models"])
        put_versions(tmp_path / "a", [2, 1])
        daemon.wait_until(lambda: amount(client, "a") > 0)
        assert answers_for(client, "a", 0.1) == {1}
        put(tmp_path / "a/onnxd.json", files["a/onnxd.json"])
        for file in files:
            (tmp_path / file).unlink()
        daemon.wait_until(lambda: [amount(client, name) for name in "abc"] == [2, 2, 2])


@pytest.mark.parametrize(
    ("model", "location"), [("m/1/model.onnx", "parts/w"), ("m/model.onnx", "w.txt"), ("m.onnx", "table")]
)
def test_weights_are_watched_wherever_they_lie(tmp_path, model, location):
    data = put_external(tmp_path / model, 1, location)
    data.unlink()
    with started("--models", tmp_path, "--poll-ms", 5) as daemon:
        assert amount(daemon.client, "m") == -503
        for value in 2, 3:
            put(data, weights(value))
            daemon.wait_until(lambda value=value: amount(daemon.client, "m") == value)


def reserve(file):
    os.posix_fallocate(file.fileno(), 0, 4 * WEIGHTS)


PREALLOCATIONS = {
    "reserved": reserve,
    "extended": lambda file: file.truncate(4 * WEIGHTS),
    "zeroed": lambda file: file.write(bytes(4 * WEIGHTS)),
    "filled": lambda file: file.write(weights(9)),
}


@pytest.mark.parametrize(
    ("how", "closed"),
    [*((how, False) for how in PREALLOCATIONS), ("reserved", True), ("extended", True), ("zeroed", True)],
)
def test_a_paused_copy_does_not_go_live(tmp_path, how, closed):
    data = put_external(tmp_path / "m/1/model.onnx", 1, "parts/w")
    with Daemon("--models", tmp_path, "--poll-ms", 5) as daemon, data.open("wb", buffering=0) as file:
        PREALLOCATIONS[how](file)
        file.seek(0)
        file.write(weights(2)[:4096])
        if closed:
            file.close()
        reload(daemon.client)
        assert answers_for(daemon.client, "m", 0.05) == {1}
        assert "unchanged for" in states(daemon.client, "m")[1][1]
        file.close()
        data.write_bytes(weights(2))
        daemon.wait_until(lambda: states(daemon.client, "m") == {1: ("AVAILABLE", "")})
        assert amount(daemon.client, "m") == 2


@pytest.mark.parametrize("flags", [[], ["--lazy-load"]])
def test_a_copy_that_is_paused_at_the_start(tmp_path, flags):
    put_versions(tmp_path / "m", [1])
    data = put_external(tmp_path / "m/2/model.onnx", 2, "w")
    with data.open("wb") as file:
        reserve(file)
        with Daemon("--models", tmp_path, "--poll-ms", 0, *flags) as daemon:
            assert amount(daemon.client, "m") == 1
            file.write(weights(2))
            file.close()
            daemon.wait_until(lambda: amount(daemon.client, "m") == 2)


def test_whole_files_that_look_unfinished_load_in_the_end(tmp_path):
    os.truncate(data := put_external(tmp_path / "sparse/model.onnx", 1, "w"), 4096)
    os.truncate(data, 4 * WEIGHTS)
    with (
        put(tmp_path / "open.onnx", plus(2)).open("ab"),
        Daemon("--models", tmp_path, "--poll-ms", 0, wait_ready=False) as daemon,
    ):
        daemon.wait_until(lambda: [amount(daemon.client, name) for name in ("sparse", "open")] == [1, 2])


@pytest.mark.parametrize("flags", [[], ["--lazy-load"]])
@pytest.mark.parametrize("policy", ["all", "latest"])
def test_a_version_that_cannot_answer_does_not_take_over(tmp_path, flags, policy):
    unsupported = plus(2)
    unsupported.graph.node[0].op_type = "Unheard"
    successors = {"junk": b"junk", "unsupported": unsupported, "failing": failing()}
    for name, model in successors.items():
        for moment in "early", "late":
            put_versions(tmp_path / f"{moment}-{name}", [1])
            put(tmp_path / f"{moment}-{name}/onnxd.json", f'{{"versions": "{policy}"}}'.encode())
        put(tmp_path / f"early-{name}/2/model.onnx", model)
        put(tmp_path / f"early-{name}/3/model.onnx", model)
    with Daemon("--models", tmp_path, "--poll-ms", 0, *flags) as daemon, ThreadPoolExecutor(3) as pool:
        for name, model in successors.items():
            put(tmp_path / f"late-{name}/2/model.onnx", model)
        reload(daemon.client)
        for name in daemon.client.get("/v1/models").json()["models"]:
            assert set(pool.map(lambda name: amount(daemon.connect(), name), [name] * 3)) == {1}, name
            assert amount(daemon.client, f"{name}/versions/2") == -503
        daemon.wait_until(
            lambda: not daemon.client.metric("onnxd_queue_depth", model="late-failing", version="2")
        )
        assert not daemon.client.metric("onnxd_queue_depth", model="late-failing", version="1")


def test_a_failed_warm_up_counts_only_against_the_same_inputs(tmp_path):
    file = put(tmp_path / "m/model.onnx", plus(1))
    put(tmp_path / "renamed.onnx", plus(1))
    with Daemon("--models", tmp_path, "--poll-ms", 0) as daemon:
        client = daemon.client
        put(file, failing())
        put(tmp_path / "renamed.onnx", failing("z"))
        reload(client)
        assert amount(client, "m") == 1 and "warm-up inputs" in states(client, "m")[1][1]
        assert list(client.signature("renamed")["inputs"]) == ["z"]
        real = numpy_helper.from_array(np.full((1, 2), -98, np.float32))
        put(tmp_path / "m/test_data_set_0/input_0.pb", real)
        reload(client)
        assert client.post("m", {"inputs": [[-98, -99]]}).json() == {"outputs": [[2, 1]]}


def readiness(daemon):
    reload(daemon.client)
    return daemon.client.get("/v2/health/ready").status


@pytest.mark.parametrize("flags", [[], ["--lazy-load"]])
def test_ready_needs_a_model_that_takes_requests(tmp_path, flags):
    root = tmp_path / "models"
    file = put(root / "m.onnx", b"junk")
    with started("--models", root, "--poll-ms", 0, *flags) as daemon:
        assert "no model takes requests" in error_of(daemon.client.get("/v2/health/ready"), 503)
        put(file, plus(1))
        assert readiness(daemon) == 200
        root.rename(tmp_path / "away")
        assert readiness(daemon) == (503 if flags else 200)  # what is in memory still answers
        root.mkdir()
        assert readiness(daemon) == 503
        (tmp_path / "away").rename(root)
        assert readiness(daemon) == 200


@pytest.mark.parametrize(("flags", "status"), [([], 503), (["--model-control"], 200)])
def test_a_name_that_matches_nothing(tmp_path, flags, status):
    put(tmp_path / "other.onnx", plus(1))
    with started("--models", tmp_path, "--model-name", "m", *flags) as daemon:
        assert (readiness(daemon), amount(daemon.client, "m")) == (status, -404)


def test_clients_see_no_paths(tmp_path):
    root = tmp_path / "secret place"
    put(root / "junk.onnx", b"junk")
    put_external(root / "weights/onnx/model.onnx", 1, "w").unlink()
    for name in "settings", "triton", "data":
        put_versions(root / name, [1])
    put(root / "settings/onnxd.json", b"{")
    put(root / "triton/config.pbtxt", b"version_policy {")
    put(root / "data/1/test_data_set_0/input_0.pb", b"junk")
    files = {
        "junk": "junk.onnx",
        "weights": "onnx/model.onnx",
        "settings": "onnxd.json",
        "triton": "config.pbtxt",
        "data": "test_data_set_0/input_0.pb",
    }
    with Daemon("--models", f"{root}/", "--model-control") as daemon:
        client = daemon.client
        for name, file in files.items():
            for reply in (
                client.post(name, {"inputs": 1}),
                client.get(f"/v1/models/{name}"),
                client.request("POST", "/v2/repository/index"),
                client.request("POST", f"/v2/repository/models/{name}/load"),
            ):
                assert f"{file}: " in str(reply.json()) and "secret" not in str(reply.json())
        assert "secret place" in daemon.log


MOUNT_AND_WAIT = 'mount -t tmpfs none "$2" && cp -a "$1"/. "$2" && echo mounted && read -r _'


def test_external_data_in_another_processs_root(tmp_path):
    put_external(tmp_path / "image/m/model.onnx", 4, "parts/w")
    link = put_external(tmp_path / "image/outside/model.onnx", 4, "w")
    link.unlink()
    link.symlink_to("../m/parts/w")
    (tmp_path / "mount").mkdir()
    command = ["unshare", "-rm", "sh", "-c", MOUNT_AND_WAIT, "sh", tmp_path / "image", tmp_path / "mount"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sidecar:
        if not sidecar.stdout.readline():
            pytest.skip("this machine allows no mount namespace")
        (tmp_path / "models").symlink_to(f"/proc/{sidecar.pid}/root{tmp_path}/mount")
        with started("--models", tmp_path / "models") as daemon:
            assert amount(daemon.client, "m") == 4
            assert "inside the model's folder" in states(daemon.client, "outside")[1][1]
