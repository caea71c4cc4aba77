from json import dumps

from support.paths import ROOT

SERVE, RUN, BENCH, INSPECT, HEALTH, COMPOSE, OPS = range(7)


def seed(*lines, command=SERVE, file=None):
    return bytes([command]) + "\n".join(lines).encode() + (b"" if file is None else b"\f" + file)


def seeds():
    yield seed("m.onnx", "--port", "0", "--lazy-load", "--batching=OFF", "--api-keys", "a, b", "--", "--file")
    yield seed("--max_queue=5", "--admin-key=secret", "--no-console=yes", "--cors-origins=*", "--prot", "1")
    yield seed(
        "ONNXD_API_KEYS=a,b", "ONNXD_ADMIN_KEY=c", "ONNXD_LOG_LEVEL=debug", "ONNXD_URL=u", "ONNXD_HOST="
    )
    yield seed("ONNXD_PORT=tcp://127.0.0.1:80", "ONNXD_SERVICE_PORT=80", "ONNXD_PORT_80_TCP_PROTO=tcp")
    yield seed(
        "MODEL_BASE_PATH=m", "MODEL_NAME=n", "AIP_HTTP_PORT=80", "AIP_HEALTH_ROUTE=/h", "ONNXD_TREADS=1"
    )
    yield seed("m.onnx", "--json", "-", "--max-rank=4", "--isa", "generic", command=RUN)
    yield seed("--inputs=a", "--inputs=b", "--runs", "3", "--json", command=BENCH)
    yield seed("--sample", "protobuf", "-h", command=INSPECT)
    yield seed("--map", "a=b", "--opset=21", "--output", "o", command=COMPOSE)
    example = (ROOT / "config" / "example.json").read_bytes()
    yield seed("--port=1", "ONNXD_MAX_QUEUE=2", file=example)
    yield seed(command=HEALTH, file=b"\xef\xbb\xbf" + example.replace(b"\n", b"\r\n"))
    for settings in (
        {"api_keys": ["a", "b,c"], "lazy_load": True, "threads": None, "batching": False, "poll-ms": "1e3"},
        {"versions": {"latest": 2}, "labels": {"stable": 7, "canary": "8"}, "batching": "off"},
        {"versions": [1, 2.0], "max_batch": 8, "test_tolerance": 0.01, "batching": True},
        {"versions": "latest", "label": {}},
        {"versions": "all", "labels": None},
    ):
        yield seed(file=dumps(settings).encode())
    yield seed(file=b"\xef\xbb\xbf# comment\r\n first key \t\r\n\nsecond")
