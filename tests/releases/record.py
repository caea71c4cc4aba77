"""Stores a repository in tests/releases/VERSION, with what a built checkout of that release makes of it.

    PYTHONPATH=tests .cache/venv/bin/python -m releases.record CHECKOUT

Files that are stored already stay as they are; the answers and the headers are taken anew."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from support.protocols import PROTOCOLS, Message
from support.task_folders import write_files
from support.wire import field
from tritonclient.grpc import service_pb2

from releases.replay import HERE, ask, serving, stored_message

X = np.float32([[1, 2], [3, -4.5]])
CLIENT, ADMIN = {"Authorization": "Bearer from-file-1"}, {"X-API-Key": "admin-from-file"}
MODELS = ["listed", "newest", "last", "lone", "external", "tolerant", "failing", "hub", "triton"]

# Between them, every setting of `serve` but those of TLS, which would put a private key in the repository.
CONFIG = {
    "models": "repository",
    "poll_ms": 0,
    "model_control": True,
    "batching": "auto",
    "max_batch": 32,
    "batch_ms": 20,
    "host": "127.0.0.1",
    "port": 8501,
    "grpc_port": 8500,
    "health_route": "/healthy",
    "io_threads": 1,
    "api_keys": ["from-config"],
    "api_keys_file": "clients.keys",
    "admin_key": "admin-from-config",
    "admin_key_file": "admin.keys",
    "cors_origins": "https://app.example",
    "no_console": True,
    "timeout_ms": 300000,
    "max_queue": 256,
    "max_body_mb": 1,
    "max_nesting": 8,
    "max_rank": 4,
    "request_memory_mb": 64,
    "total_memory_mb": 128,
    "max_connections": 64,
    "client_timeout_ms": 300000,
    "grace_ms": 0,
    "log_format": "text",
    "log_level": "info",
    "threads": 2,
    "gemm": "auto",
    "isa": "auto",
    "no_optimize": False,
}
SINGLE = {
    "models": "repository",
    "model_name": "newest",
    "lazy_load": True,
    "model_memory_mb": 64,
    "predict_route": "/score",
}


def times(factor):
    """Each file has a factor of its own, so an answer shows which one gave it. The products are exact."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(numpy_helper.from_array(np.eye(2, dtype=np.float32) * factor, "w"))
    return model


def data_set(folder, y):
    pairs = ("input_0", X), ("output_0", y)
    return {
        f"{folder}/test_data_set_0/{n}.pb": numpy_helper.from_array(x).SerializeToString() for n, x in pairs
    }


def write_repository(folder):
    paths = [f"{name}/{n}/model.onnx" for name in ("listed", "newest", "last") for n in (1, 2, 10)]
    paths += ["lone.onnx", "hub/onnx/model.onnx", "triton/3/model.onnx/model.onnx", ".hidden/model.onnx"]
    files = {path: times(factor).SerializeToString() for factor, path in enumerate(paths, 2)}
    files |= {f"{name}/1/model.onnx": times(100).SerializeToString() for name in ("tolerant", "failing")}
    files |= data_set("tolerant/1", X * 101) | data_set("failing/1", X * 101) | data_set("external", X * 50)
    files |= {
        "listed/onnxd.json": {"versions": [1, 2], "labels": {"stable": 1, "canary": 2}, "max_batch": 4},
        "newest/onnxd.json": {"versions": {"latest": 2}, "batching": "off"},
        "last/onnxd.json": {"versions": "latest", "batching": True, "max_batch": "8"},
        "tolerant/onnxd.json": {"versions": "all", "test_tolerance": 0.05},
        "lone.onnxd.json": {"labels": {"stable": 1}, "batching": "on", "max_batch": 2},
    }
    write_files(folder / "repository", files)
    external = folder / "repository/external/model.onnx"
    onnx.save(times(50), external, save_as_external_data=True, location="weights.bin", size_threshold=0)
    keys = {
        "clients.keys": b"# a comment\nfrom-file-1\n\n  from-file-2 \r\n",
        "admin.keys": b"admin-from-file\n",
    }
    write_files(folder, keys | {"config.json": CONFIG, "single.json": SINGLE})


def descriptions(name):
    for path in "/v1/models/{}", "/v1/models/{}/metadata", "/v2/models/{}", "/v2/models/{}/config":
        yield Message(path.format(name), None)
    for method in "ModelReady", "ModelMetadata", "ModelConfig":
        request = getattr(service_pb2, f"{method}Request")(name=name)
        yield Message(
            f"/inference.GRPCInferenceService/{method}", request.SerializeToString(), over_grpc=True
        )
    spec = field(1, field(1, name.encode()))
    yield Message("/tensorflow.serving.ModelService/GetModelStatus", spec, over_grpc=True)
    wanted = spec + field(2, b"signature_def")
    yield Message("/tensorflow.serving.PredictionService/GetModelMetadata", wanted, over_grpc=True)


def prediction(model, protocol="rows"):
    return PROTOCOLS[protocol].encode(model, {"x": X})


def with_headers(message, headers):
    message.headers |= headers
    return message


def repository_questions():
    messages = [
        prediction(name, protocol) for name in ("listed", "lone", "external") for protocol in PROTOCOLS
    ]
    chosen = [f"{name}/versions/{n}" for name in ("listed", "newest", "last") for n in (1, 2, 10)]
    chosen += ["listed/labels/stable", "listed/labels/canary", "listed/labels/none", "lone/labels/stable"]
    messages += [prediction(name) for name in [*MODELS, *chosen, ".hidden"]]
    messages += [message for name in MODELS for message in descriptions(name)]
    messages += [Message(path, None) for path in ("/v1/models", "/v2/models", "/v2/health/ready", "/healthy")]
    messages += [Message("/v2/repository/index", b"{}"), Message("/admin/reload", b"")]
    messages += [Message("/v1/models/lone:predict", b'{"instances": [[[[[[[[[[1]]]]]]]]]]}')]
    yield from (with_headers(message, CLIENT) for message in messages)
    for key in "from-config", "from-file-2", "admin-from-config", "admin-from-file", "# a comment", "wrong":
        yield from (
            with_headers(prediction("lone", form), {"X-API-Key": key}) for form in ("rows", "v2-grpc")
        )
    yield with_headers(prediction("lone"), CLIENT | {"Origin": "https://app.example"})
    for verb in "unload", "load":
        yield Message(f"/v2/repository/models/lone/{verb}", b"", ADMIN)
        yield with_headers(prediction("lone"), CLIENT)


def single_questions():
    yield from (Message(path, prediction("").body) for path in ("/invocations", "/score"))
    yield from (Message(path, None) for path in ("/ping", "/v1/models", "/v1/models/newest"))


def record_answers(folder, binary):
    lines = []
    for config, questions in ("config.json", repository_questions), ("single.json", single_questions):
        with serving(folder, config, binary=binary) as caller:
            for request in map(stored_message, questions()):
                lines.append(
                    json.dumps({"config": config, "request": request, "reply": ask(caller, request)})
                )
    (folder / "answers.jsonl").write_text("\n".join(lines) + "\n")


def without_owner(entry):
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def store_library(folder, checkout):
    """The installed headers, and a program that was written for them."""
    with tarfile.open(folder / "library.tar.xz", "w:xz") as archive:
        for path in [
            *sorted(checkout.glob("engine/include/**/*.h")),
            checkout / "tests/library/build_models.c",
        ]:
            archive.add(path, path.name, filter=without_owner)


def main(checkout):
    binary = checkout / "build/onnxd"
    folder = HERE / subprocess.check_output([binary, "--version"], text=True).split()[1]
    if not (folder / "repository").exists():
        write_repository(folder)
    record_answers(folder, binary)
    store_library(folder, checkout)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
