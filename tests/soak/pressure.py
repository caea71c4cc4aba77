"""Between the soak's rounds: more work than its daemon can do, and a roll-out under traffic."""

import collections
import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from support.protocols import V2Grpc
from tritonclient.grpc import service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from server import samples

USERS = [f"user-{i}" for i in range(6)]
ZEROS = {"instances": [[0, 0]]}
FLOOD_WAVES, CALLS_IN_A_WAVE, DEADLINE_SECONDS, ITERATIONS = 3, 150, 0.25, 20_000

# Each stage's settings, with the versions that may then answer. A version adds its own number.
STAGES = [
    ({"default": 1}, {1}),
    ({"default": 1, "shadow": 2}, {1}),
    ({"traffic": {"1": 70, "2": 30}, "shadow": 2}, {1, 2}),
    ({"traffic": {"1": 30, "2": 70}}, {1, 2}),
    ({"default": 2, "shadow": 1}, {2}),
]


def reload(daemon):
    daemon.client.request("POST", "/admin/reload").ok()


def flood(daemon, root):
    """Every call is answered rightly, refused or timed out, and the daemon stays live."""
    samples.put(root / "flooded.onnx", samples.spin())
    reload(daemon)
    request = service_pb2.ModelInferRequest.FromString(
        V2Grpc().encode("flooded", {"n": np.array(ITERATIONS)}).body
    )
    counts = collections.Counter()
    with daemon.channel() as channel:
        infer = GRPCInferenceServiceStub(channel).ModelInfer
        for _ in range(FLOOD_WAVES):
            calls = [infer.future(request, DEADLINE_SECONDS) for _ in range(CALLS_IN_A_WAVE)]
            daemon.client.get("/v2/health/live").ok()
            for call in calls:
                assert call.code().name in ("OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"), call.details()
                if call.code() == grpc.StatusCode.OK:
                    assert call.result().raw_output_contents == [np.float32(ITERATIONS).tobytes()]
                counts[f"overload: {call.code().name}"] += 1
        assert infer(request).raw_output_contents == [np.float32(ITERATIONS).tobytes()]
    (root / "flooded.onnx").unlink()
    return counts


def ask_as(daemon, user, requests):
    """The versions that answered."""
    versions = []
    with contextlib.closing(daemon.connect(**{"X-Routing-Key": user})) as client:
        for _ in range(requests):
            reply = client.post("rolled", ZEROS).ok()
            versions.append(int(reply.headers["X-Model-Version"]))
            assert reply.json()["predictions"] == [[versions[-1]] * 2]
    return versions


def roll_out(daemon, root, requests=20):
    """Each change lands amid requests. None fails, and no user goes back to the old version."""
    folder, seen, allowed = root / "rolled", {user: [] for user in USERS}, {1}
    samples.put(folder / "onnxd.json", json.dumps(STAGES[0][0]).encode())
    for version in 1, 2:
        samples.put(folder / f"{version}/model.onnx", samples.plus(version))
    reload(daemon)
    with ThreadPoolExecutor(len(USERS)) as pool:
        for settings, answering in [*STAGES, STAGES[-1]]:
            asked = {user: pool.submit(ask_as, daemon, user, requests) for user in USERS}
            samples.put(folder / "onnxd.json", json.dumps(settings).encode())
            reload(daemon)
            for user, versions in asked.items():
                assert set(versions.result()) <= allowed | answering
                seen[user] += versions.result()
            allowed = answering
    assert all(versions == sorted(versions) for versions in seen.values()), seen
    compared = int(daemon.client.metric("onnxd_shadow_requests_total", outcome="compared"))
    assert daemon.client.metric("onnxd_shadow_requests_total", outcome="failed") == 0
    shutil.rmtree(folder)
    return collections.Counter(
        {"roll-out: answers": sum(map(len, seen.values())), "roll-out: shadows": compared}
    )


def press(soak):
    daemon, root = soak.daemon, soak.deployer.root
    soak.counts.update(flood(daemon, root) + roll_out(daemon, root))
    reload(daemon)
    soak.await_rest()
