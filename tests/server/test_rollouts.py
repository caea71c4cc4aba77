"""The keys `default`, `traffic` and `shadow` of onnxd.json, and what an operator sees of them."""

import collections
import contextlib
import json
import re
import shutil

import numpy as np
import pytest
from support.daemon import Daemon
from support.grpc_port import GrpcDaemon, fails
from support.models import run_command
from support.protocols import V2Grpc
from tritonclient.grpc import service_pb2
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from server import samples

ZEROS = {"instances": [[0, 0]]}
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def deploy(root, versions, /, **settings):
    """Unless `versions` gives other models, each version of `m` adds its own number."""
    samples.put(root / "m/onnxd.json", json.dumps(settings).encode())
    for number in versions:
        model = versions[number] if isinstance(versions, dict) else samples.plus(number)
        samples.put(root / f"m/{number}/model.onnx", model)


@contextlib.contextmanager
def serving(root, *flags):
    with GrpcDaemon("--models", root, "--poll-ms", 0, "--threads", 2, *flags) as daemon:
        yield daemon


def reload(daemon):
    daemon.client.request("POST", "/admin/reload").ok()


def answering(client, model="m", headers=None):
    reply = client.post(model, ZEROS, headers).ok()
    version = reply.json()["predictions"][0][0]
    assert reply.headers["X-Model-Version"] == str(int(version))
    return version


def infer_request(x=((0, 0),), **fields):
    request = service_pb2.ModelInferRequest.FromString(V2Grpc().encode("m", {"x": np.float32(x)}).body)
    request.MergeFrom(service_pb2.ModelInferRequest(**fields))
    return request


def test_a_new_version_can_be_tried_before_it_takes_traffic(tmp_path):
    deploy(tmp_path, [1, 2, 3], default=1, versions="latest")
    with serving(tmp_path) as daemon:
        client = daemon.client
        assert (answering(client), answering(client, "m/versions/3")) == (1, 3)
        assert client.post("m/versions/2", ZEROS).status == 404
        assert client.get("/v1/models/m/metadata").ok().json()["model_spec"]["version"] == "1"
        deploy(tmp_path, [], default=3)
        reload(daemon)
        assert answering(client) == 3


def test_a_version_that_comes_with_a_mistyped_default_waits(tmp_path):
    deploy(tmp_path, [1])
    with serving(tmp_path) as daemon:
        deploy(tmp_path, [2], defualt=1)
        reload(daemon)
        assert answering(daemon.client) == 1
        assert daemon.client.post("m/versions/2", ZEROS).status == 503
        deploy(tmp_path, [], default=1)
        reload(daemon)
        assert (answering(daemon.client), answering(daemon.client, "m/versions/2")) == (1, 2)


def test_commands_take_the_default_too(tmp_path):
    deploy(tmp_path, [1, 2], default=1)
    (tmp_path / "body").write_text(json.dumps(ZEROS))
    assert json.loads(run_command("run", tmp_path / "m", "--json", tmp_path / "body"))["predictions"] == [
        [1, 1]
    ]


@pytest.mark.concurrency
def test_versions_that_arrive_with_their_rollout_take_no_traffic_meanwhile(tmp_path):
    deploy(tmp_path, [1])
    with serving(tmp_path) as daemon, contextlib.closing(daemon.connect()) as admin:
        deploy(tmp_path, {2: samples.heavy_plus(2, 64), 3: samples.plus(3)}, default=1)
        admin.send("POST", "/admin/reload")
        while "loaded 'm' version 2" not in daemon.log:
            assert answering(daemon.client) == 1
        admin.receive().ok()


@pytest.mark.parametrize("fault", ["missing", "broken"])
@pytest.mark.parametrize("flags", [(), ("--lazy-load",)])
def test_a_default_that_points_at_nothing_never_falls_back(tmp_path, fault, flags):
    unknown = samples.parse("g (float[N, 2] x) => (float[N, 2] y) { y = NoSuchOperator(x) }")
    deploy(
        tmp_path,
        {1: samples.plus(1), 3: samples.plus(3)} | ({2: unknown} if fault == "broken" else {}),
        default=2,
    )
    with Daemon("--models", tmp_path, *flags, wait_ready=False) as daemon:
        client = daemon.client
        daemon.wait_until(lambda: client.post("m/versions/1", ZEROS).status == 200)
        assert "version 2" in samples.error_of(client.post("m", ZEROS), 503)
        daemon.wait_for_log('"default" names version 2')
        status = client.get("/v1/models/m").ok().json()
        assert not status["ready"] and '"default" names version 2' in status["settings_warning"]
        assert client.get("/ping").status == client.get("/v2/health/ready").status == 503


def test_a_label_that_points_at_nothing_is_reported_and_the_rest_serves(tmp_path):
    deploy(tmp_path, [1], labels={"stable": 1, "next": 9})
    with serving(tmp_path) as daemon:
        client, warning = daemon.client, 'the label "next" names version 9, which is not on the disk'
        assert answering(client) == answering(client, "m/labels/stable") == 1
        assert client.post("m/labels/next", ZEROS).status == 404
        assert client.get("/v1/models/m").json()["settings_warning"] == warning
        reload(daemon)
        assert daemon.log.count(warning) == 1
        deploy(tmp_path, [9], labels={"stable": 1, "next": 9})
        reload(daemon)
        assert "settings_warning" not in client.get("/v1/models/m").json()


@pytest.mark.parametrize("settings", [{"traffic": {"1": 80, "2": 20}}, {"default": 1, "traffic": {"2": 20}}])
def test_traffic_is_split_by_its_shares(tmp_path, settings):
    deploy(tmp_path, [1, 2, 3], **settings)
    with serving(tmp_path) as daemon:
        client = daemon.client
        counts = collections.Counter(answering(client) for _ in range(200))
        assert set(counts) == {1, 2} and abs(counts[2] - 40) <= 3
        assert [client.metric("onnxd_traffic_share", version=v) for v in (1, 2, 3)] == [0.8, 0.2, 0]
        assert client.get("/v1/models/m").json()["traffic"] == settings["traffic"]
        shutil.rmtree(tmp_path / "m/2")
        reload(daemon)
        assert {answering(client) for _ in range(20)} == {1}
        assert client.metric("onnxd_traffic_share", version=1) == 1


@pytest.mark.parametrize(("default", "broken"), [(1, 2), (2, 1)])
def test_the_share_of_a_version_that_fails_its_lazy_load_goes_to_the_default(tmp_path, default, broken):
    versions = {number: samples.plus(number) for number in (0, 1, 2, 3)}
    versions[broken].graph.node[0].op_type = "NoSuchOperator"
    deploy(tmp_path, versions, default=default, traffic={str(broken): 90})
    with serving(tmp_path, "--lazy-load") as daemon:
        assert [answering(daemon.client) for _ in range(5)] == [default] * 5
        assert daemon.client.metric("onnxd_queue_depth") == 0


def test_a_key_keeps_a_user_on_one_side_over_both_ports_and_as_the_share_grows(tmp_path):
    def sides():
        return [answering(daemon.client, headers={"X-Routing-Key": user}) for user in users]

    deploy(tmp_path, [1, 2], traffic={"1": 80, "2": 20})
    users = [f"user-{i}" for i in range(300)]
    with serving(tmp_path) as daemon, daemon.channel() as channel:
        first, stub = sides(), GRPCInferenceServiceStub(channel)
        assert 35 < first.count(2) < 85 and sides() == first
        for user, side in zip(users[:50], first, strict=False):
            reply, call = stub.ModelInfer.with_call(infer_request(), metadata=[("x-routing-key", user)])
            assert reply.model_version == dict(call.initial_metadata())["x-model-version"] == str(int(side))
        deploy(tmp_path, [], traffic={"1": 50, "2": 50})
        reload(daemon)
        later = sides()
        assert 120 < later.count(2) < 180 and all(b >= a for a, b in zip(first, later, strict=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"traffic": {"1": 0.8, "2": 0.2}}, "add up to 1, not 100"),
        ({"traffic": {"1": 80, "2": 30}, "default": 1}, "add up to 110"),
        ({"traffic": {"1": 50, "01": 50}}, "version 1 twice"),
        ({"traffic": {"stable": 100}}, '"stable" is not the number of a version'),
        ({"traffic": {"1": 110, "2": -10}}, "from 0 to 100"),
        ({"traffic": [80, 20]}, "percentages by version"),
        ({"default": "latest"}, "whole number"),
    ],
)
def test_a_faulty_rollout_leaves_the_last_in_force(tmp_path, settings, message):
    deploy(tmp_path, [1, 2], default=1)
    with serving(tmp_path) as daemon:
        deploy(tmp_path, [], **settings)
        reload(daemon)
        assert message in daemon.client.get("/v1/models/m").json()["settings_error"]
        assert answering(daemon.client) == 1


def test_errors_name_the_version_and_browsers_may_read_it(tmp_path):
    deploy(tmp_path, [7])
    with serving(tmp_path, "--cors-origins", "*") as daemon, daemon.channel() as channel:
        origin = {"Origin": "http://page.test"}
        reply = daemon.client.post("m", "{", origin)
        assert (reply.status, reply.headers["X-Model-Version"]) == (400, "7")
        assert "X-Model-Version" in reply.headers["Access-Control-Expose-Headers"]
        allowed = daemon.client.request("OPTIONS", "/v1/models/m:predict", headers=origin).headers
        assert {"X-Routing-Key", "traceparent"} <= set(allowed["Access-Control-Allow-Headers"].split(", "))
        assert "X-Model-Version" not in daemon.client.post("other", ZEROS).headers
        call = GRPCInferenceServiceStub(channel).ModelInfer.future(infer_request([[1, 2, 3]]))
        with fails("INVALID_ARGUMENT"):
            call.result()
        assert ("x-model-version", "7") in [*call.initial_metadata(), *call.trailing_metadata()]


def shadows(daemon, outcome=None):
    labels = {"outcome": outcome} if outcome else {}
    return daemon.client.metric("onnxd_shadow_requests_total", version=2, **labels)


def times(a, b):
    ports = "(float[N, 2] x) => (float[N, 2] y)"
    return samples.parse(f"g {ports} <float[2] c = {{{a}, {b}}}> {{ y = Mul(x, c) }}")


@pytest.mark.concurrency
def test_a_shadow_counts_how_far_the_outputs_differ(tmp_path):
    deploy(tmp_path, {1: times(1.0, 1.0), 2: times(1.0, 1.25)}, shadow=2)
    with serving(tmp_path) as daemon, daemon.channel() as channel:
        metric = daemon.client.metric
        assert daemon.client.post("m", {"instances": [[4, 0]]}).ok().json()["predictions"] == [[4, 0]]
        daemon.wait_until(lambda: shadows(daemon) == 1)
        assert metric("onnxd_shadow_difference_bucket", le=0) == 1
        assert GRPCInferenceServiceStub(channel).ModelInfer(infer_request([[8, 2]])).model_version == "1"
        daemon.wait_until(lambda: shadows(daemon) == 2)
        assert metric("onnxd_shadow_class_differences_total") == 0
        assert daemon.client.predict("m", {"x": np.float32([[9, 8]])})["y"].tolist() == [[9, 8]]
        daemon.wait_until(lambda: shadows(daemon) == 3)
        assert shadows(daemon, "compared") == 3 and metric("onnxd_shadow_class_differences_total") == 1
        assert metric("onnxd_shadow_difference_sum") == pytest.approx(0.5 / 8 + 2 / 10)
        assert [metric("onnxd_requests_total", version=v) for v in (1, 2)] == [3, 0]
        assert metric("onnxd_batch_size_count", version=2) == 0
        assert daemon.client.post("m", "{").status == 400
        daemon.client.post("m/versions/2", ZEROS).ok()
        assert shadows(daemon) == 3


@pytest.mark.parametrize(
    ("graph", "outcome"),
    [
        ("(float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }", "failed"),
        ("(float[N, 2] x) => (float[N, 4] y) { y = Concat<axis = 1>(x, x) }", "incomparable"),
        ("(float[N, 2] x) => (float16[N, 2] z) { z = Cast<to = 10>(x) }", "compared"),
    ],
)
def test_a_shadow_of_another_form_does_not_touch_the_answer(tmp_path, graph, outcome):
    deploy(tmp_path, {1: samples.plus(1), 2: samples.parse(f"g {graph}")}, shadow=2)
    with serving(tmp_path) as daemon:
        assert answering(daemon.client) == 1
        daemon.wait_until(lambda: shadows(daemon) == 1)
        assert shadows(daemon, outcome) == 1


@pytest.mark.concurrency
def test_an_endless_shadow_gives_way_to_requests_and_to_the_drain(tmp_path):
    quick = samples.parse("g (int64 n) => (float y) { y = Cast<to = 1>(n) }")
    deploy(tmp_path, {1: quick, 2: samples.spin()}, shadow=2)
    with serving(tmp_path, "--threads", 1, "--timeout-ms", 0) as daemon:
        for sent in range(1, 4):
            daemon.client.post("m", {"inputs": {"n": samples.FOREVER}}).ok()
            daemon.wait_until(
                lambda n=sent: (
                    shadows(daemon, "skipped") == n
                    or daemon.client.metric("onnxd_runs_in_progress", version=2)
                )
            )
        daemon.wait_until(lambda: shadows(daemon, "skipped") >= 2)


def test_a_shadow_needs_spare_memory(tmp_path):
    deploy(tmp_path, [1, 2], shadow=2)
    with serving(tmp_path, "--total-memory-mb", 16, "--request-memory-mb", 16) as daemon:
        daemon.client.predict("m", {"x": np.zeros((300_000, 2), np.float32)})
        daemon.wait_until(lambda: shadows(daemon) == 1)
        assert shadows(daemon, "skipped") == 1


def test_the_log_has_trace_ids_and_slow_requests_with_their_stages(tmp_path):
    def lines(message):
        return [x for x in map(json.loads, daemon.log.splitlines()) if x["message"] == message]

    samples.put(tmp_path / "spin.onnx", samples.spin())
    parent = f"00-{TRACE}-00f067aa0ba902b7-01"
    with serving(tmp_path, "--log-format", "json", "--slow-ms", 1) as daemon, daemon.channel() as channel:
        daemon.client.post("spin", {"inputs": {"n": 100_000}}, {"traceparent": parent}).ok()
        (slow,) = lines("slow request")
        stages = [slow[f"{name}_ms"] for name in ("receive", "queue", "decode", "compute", "encode")]
        assert slow["trace_id"] == TRACE and slow["compute_ms"] > 1 and sum(stages) <= slow["ms"] + 0.01
        with fails("NOT_FOUND"):
            GRPCInferenceServiceStub(channel).ModelInfer(infer_request(), metadata=[("traceparent", parent)])
        for bad in parent.replace(TRACE, "0" * 32), parent[1:], "00-x":
            daemon.client.post("none", ZEROS, {"traceparent": bad})
        assert [line.get("trace_id") for line in lines("request") if line["status"] == 404] == [
            TRACE,
            None,
            None,
            None,
        ]


def test_error_counters_exist_before_the_first_error(tmp_path):
    deploy(tmp_path, [1])
    with serving(tmp_path) as daemon:
        text = daemon.client.get("/metrics").body.decode()
        zeros = re.findall(
            r'^onnxd_requests_total\{model="(\w*)",version="\d*",status="(\d+)"\} 0$', text, re.M
        )
        assert {("m", str(status)) for status in (400, 413, 429, 499, 500, 503, 504)} <= set(zeros)
        assert {("", "401"), ("", "404")} <= set(zeros)
