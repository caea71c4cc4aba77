"""Requests and replies in the form in which they are stored, and a daemon on a release's stored files."""

import contextlib
import dataclasses
import json
from pathlib import Path

import grpc
from support.daemon import PATIENCE
from support.grpc_port import GrpcDaemon
from support.protocols import Caller

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/answers.jsonl"))
BYTES = "latin-1"  # one character for each byte
KEPT_HEADERS = "Content-Type", "Inference-Header-Content-Length", "Access-Control-Allow-Origin"


@contextlib.contextmanager
def serving(folder, config, **options):
    with (
        contextlib.chdir(folder),
        GrpcDaemon("--config", config, **options) as daemon,
        Caller(daemon) as caller,
    ):
        yield caller


def stored_message(message):
    return dataclasses.asdict(message) | {
        "body": None if message.body is None else message.body.decode(BYTES)
    }


def ask(caller, request):
    """The reply. Of a refusal only the status counts, since its words may improve."""
    body = None if request["body"] is None else request["body"].encode(BYTES)
    if request["over_grpc"]:
        metadata = [(name.lower(), value) for name, value in request["headers"].items()]
        try:
            reply = caller.channel.unary_unary(request["path"])(body, PATIENCE, metadata)
        except grpc.RpcError as error:
            return {"status": error.code().name}
        return {"status": "OK", "bytes": reply.decode(BYTES)}
    reply = caller.http.request("GET" if body is None else "POST", request["path"], body, request["headers"])
    if reply.status != 200:
        return {"status": reply.status}
    headers = {name: reply.headers[name] for name in KEPT_HEADERS if name in reply.headers}
    is_json = reply.body and "json" in headers.get("Content-Type", "")
    content = {"json": json.loads(reply.body)} if is_json else {"bytes": reply.body.decode(BYTES)}
    return {"status": 200, "headers": headers} | content
