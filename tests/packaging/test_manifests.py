"""The Kubernetes, KServe and Compose files: their schemas, their cross-references, and the daemon's
behaviour under the arguments, variables and probes that they give it."""

import ast
import re
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml
from support.client import Client
from support.daemon import Daemon, wait_until
from support.launch import assert_reads_a_seven, free_port, launched, status_of
from support.paths import BINARY, CACHE, DEMO, ROOT
from tables.models import matrix, save

DOCKER = ROOT / "docker"
OLDEST_KUBERNETES, NEWEST_KUBERNETES = "1.25", "1.37"
DEADLINE_SECONDS = 60


def read(name):
    return yaml.safe_load((DOCKER / name).read_text())


RESOURCES = read("kubernetes/kustomization.yaml")["resources"]
KINDS = {manifest["kind"]: manifest for manifest in (read(f"kubernetes/{name}") for name in RESOURCES)}
POD = KINDS["Deployment"]["spec"]["template"]
CONTAINER = POD["spec"]["containers"][0]
VARIABLES = {variable["name"]: variable["value"] for variable in CONTAINER["env"]}
RUNTIME = read("kserve/serving-runtime.yaml")
COMPOSE = read("compose.yaml")["services"]["onnxd"]


def kserve_fields(model):
    """Read from the source of KServe's Python client, which is generated from its API."""
    source = ast.parse((CACHE / "kserve/kserve/models" / f"v1alpha1_{model}.py").read_text())
    tables = {ast.unparse(n.targets[0]): n.value for n in ast.walk(source) if isinstance(n, ast.Assign)}
    return set(ast.literal_eval(tables["attribute_map"]).values())


@pytest.mark.parametrize("version", [OLDEST_KUBERNETES, NEWEST_KUBERNETES])
@pytest.mark.parametrize("kind", KINDS)
def test_kubernetes_schema(kind, version):
    assert kubernetes_validate.validate(KINDS[kind], version, strict=True) == version


def test_kubernetes_objects_find_each_other():
    assert {*RESOURCES, "kustomization.yaml", "score-job.yaml"} == {
        path.name for path in (DOCKER / "kubernetes").iterdir()
    }
    deployment, service, labels = KINDS["Deployment"], KINDS["Service"]["spec"], POD["metadata"]["labels"]
    assert deployment["spec"]["selector"] == KINDS["PodDisruptionBudget"]["spec"]["selector"]
    assert deployment["spec"]["selector"]["matchLabels"] == service["selector"] == labels
    assert (
        KINDS["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    )
    port, grpc = CONTAINER["ports"]
    probed = {CONTAINER[probe]["httpGet"]["port"] for probe in ("readinessProbe", "livenessProbe")}
    assert probed == {service["ports"][0]["targetPort"]} == {port["name"]}
    assert service["ports"][1]["targetPort"] == grpc["name"]
    dockerfile = (DOCKER / "Dockerfile").read_text()
    assert f"\nEXPOSE {port['containerPort']} {grpc['containerPort']}\n" in dockerfile
    assert f" ONNXD_GRPC_PORT={grpc['containerPort']} " in dockerfile
    drain_seconds = int(VARIABLES["ONNXD_GRACE_MS"]) / 1000 + DEADLINE_SECONDS
    assert POD["spec"]["terminationGracePeriodSeconds"] > drain_seconds


def test_a_terminating_pod_is_live_and_serving_but_not_ready():
    port = free_port()
    ready, live = (CONTAINER[probe]["httpGet"]["path"] for probe in ("readinessProbe", "livenessProbe"))
    with launched([BINARY, "serve", "--models", DEMO, "--port", port], port, env=VARIABLES) as process:
        assert status_of(port, ready) == 200
        process.terminate()
        wait_until(lambda: status_of(port, ready) != 200)
        assert status_of(port, ready) == 503
        assert status_of(port, live) == 200
        assert_reads_a_seven(port)


def test_the_indexed_job_scores_every_row_once(tmp_path):
    job = read("kubernetes/score-job.yaml")
    for version in (OLDEST_KUBERNETES, NEWEST_KUBERNETES):
        assert kubernetes_validate.validate(job, version, strict=True) == version
    (container,) = job["spec"]["template"]["spec"]["containers"]
    save(tmp_path / "models" / "model", matrix(1))
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "input.csv").write_text("X\n" + "".join(f"{row}\n" for row in range(100)))
    rows = []
    for index in range(job["spec"]["completions"]):
        words = (word.replace(f"$({container['env'][0]['name']})", str(index)) for word in container["args"])
        subprocess.run(
            [BINARY, *(re.sub("/(?=data/|models/)", f"{tmp_path}/", word) for word in words)], check=True
        )
        rows += (tmp_path / "data" / f"scored-{index}.csv").read_text().splitlines()[1:]
    assert rows == [f"{row},{row}.0" for row in range(100)]


def test_kserve_fields():
    spec = RUNTIME["spec"]
    assert RUNTIME.keys() <= kserve_fields("serving_runtime")
    assert spec.keys() <= kserve_fields("serving_runtime_spec")
    assert spec["supportedModelFormats"][0].keys() <= kserve_fields("supported_model_format")
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": spec["containers"]}}
    assert kubernetes_validate.validate(pod, NEWEST_KUBERNETES, strict=True)


def test_kserve_arguments_serve_both_protocols():
    (container,), port = RUNTIME["spec"]["containers"], free_port()
    here = {"/mnt/models": DEMO, "{{.Name}}": "digits", str(container["ports"][0]["containerPort"]): port}
    assert here.keys() <= set(container["args"])
    with launched([BINARY, *(here.get(word, word) for word in container["args"])], port):
        assert status_of(port, container["readinessProbe"]["httpGet"]["path"]) == 200
        status = Client(port).get("/v1/models/digits").ok().json()
        assert status.items() >= {"name": "digits", "ready": True}.items()
        assert Client(port).get("/v2/models/digits").ok().json()["versions"] == ["1"]
        assert_reads_a_seven(port)


def test_compose_schema():
    check = ["check_jsonschema", "--builtin-schema", "vendor.compose-spec", DOCKER / "compose.yaml"]
    subprocess.run([sys.executable, "-m", *check], check=True)
    assert (DOCKER / COMPOSE["build"]["context"] / COMPOSE["build"]["dockerfile"]).is_file()


def test_compose_settings_serve_its_default_volume():
    models = DOCKER / COMPOSE["volumes"][0].removeprefix("${MODELS:-").partition("}")[0]
    with Daemon("--models", models, env=COMPOSE["environment"]) as daemon:
        assert_reads_a_seven(daemon.port)
