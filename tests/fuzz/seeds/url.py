import gzip
from json import dumps

from fuzz.seeds import tasks

KEY = "X-API-Key: client"
ROWS = b'{"instances": [[1, 2]]}'


def request(line, *headers, body=b""):
    return "\n".join([line, *headers]).encode() + b"\n\n" + body


def inference(rows=1, **tensor):
    return dumps({"inputs": [{"name": "x", "shape": [rows, 2], "datatype": "FP32"} | tensor]}).encode()


def seeds():
    for path, body in tasks.requests():
        yield request(f"POST /{path}", KEY, body=body)
    yield request("GET /models/tagger/info", KEY)
    for path in (
        "",
        "ping",
        "metrics",
        "openapi.json",
        "v2",
        "v2/health/live",
        "v2/health/ready",
        "v1/models",
    ):
        yield request(f"GET /{path}", KEY)
    for model in ("add", "add/versions/1", "add/labels/stable", "containers", "scaled", "%61dd/labels/gone"):
        for path in (f"v1/models/{model}{end}" for end in ("", "/metadata")):
            yield request(f"GET /{path}", KEY)
        for path in (f"v2/models/{model}{end}" for end in ("", "/config", "/ready", "/stats")):
            yield request(f"GET /{path}", KEY)
        yield request(f"POST /v1/models/{model}:predict?a=b&c", KEY, "X-Request-Id: r", body=ROWS)
    yield request("HEAD http://h:1//v2/models/stats/", "Authorization: Bearer  client")
    yield request("GET /", "Accept: text/html,application/xhtml+xml;q=0.9,*/*;q=0.8")
    yield request("GET /v1/endpoints/e", "x-ms-client-request-id: c")
    yield request("OPTIONS /v1/models/add:predict", "Origin: http://localhost:3000")
    yield request("POST /v1/endpoints/e:predict", KEY, body=ROWS)
    yield request("POST /invocations", KEY, "Expect: 100-continue", "Transfer-Encoding: chunked", body=ROWS)
    predict, infer = "POST /v1/models/add:predict", "POST /v2/models/add/infer"
    yield request(predict, KEY, "Content-Encoding: gzip", body=gzip.compress(ROWS, mtime=0))
    yield request(predict, KEY, "Content-Type: application/x-protobuf; a=b", "Expect: 100-continue")
    proto = b'{"inputs": {"x": {"dims": [1, 2], "floatData": [1, 2]}}}'
    yield request(predict, KEY, "Accept: application/json;q=0.5, application/octet-stream;q=0.7", body=proto)
    many = inference(150, data=[1] * 300)
    for codings in ("gzip;q=0.5, deflate", "*;q=1, identity;q=0"):
        yield request(infer, KEY, f"Accept-Encoding: {codings}", body=many)
    sized = (
        inference(parameters={"binary_data_size": 8})[:-1] + b', "parameters": {"binary_data_output": true}}'
    )
    sagemaker = "Content-Type: application/vnd.sagemaker-triton.binary+json;json-header-size="
    for header in ("Inference-Header-Content-Length: ", sagemaker):
        yield request(infer, KEY, f"{header}{len(sized)}", body=sized + bytes(8))
    yield request("POST /v2/repository/index", KEY, body=b'{"ready": true}')
    for path in ("admin/reload", "v2/repository/models/fixed/unload", "v2/repository/models/fixed/load"):
        yield request(f"POST /{path}", "X-API-Key: admin", body=b"{}")
