"""The usual alternative at its best: FastAPI, uvloop, httptools, orjson with no validation, ONNX Runtime.

It serves the file in PEER_MODEL, with PEER_THREADS threads, in the columnar form of :predict.
"""

import os

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(os.environ["PEER_THREADS"])
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
DTYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
INPUTS = {port.name: DTYPES[port.type] for port in session.get_inputs()}
OUTPUTS = [port.name for port in session.get_outputs()]

app = FastAPI()


@app.get("/v2/health/ready")
async def ready():
    return {"ready": True}


# Inference blocks the event loop on purpose: with the cores already busy, a thread pool only adds hand-overs.
@app.post("/v1/models/model:predict")
async def predict(request: Request):
    given = orjson.loads(await request.body())["inputs"]
    results = session.run(None, {name: np.array(given[name], dtype) for name, dtype in INPUTS.items()})
    outputs = dict(zip(OUTPUTS, results, strict=True)) if len(results) > 1 else results[0]
    body = orjson.dumps({"outputs": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")
