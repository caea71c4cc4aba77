"""FastAPI, Pillow and ONNX Runtime on ResNet-50, with the preprocessing of its folder written out."""

import io

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from PIL import Image, ImageOps

from bench.fastapi_peer import ready, session

SIDE, SHORT_SIDE = 224, 256
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]) * 255, np.float32([0.229, 0.224, 0.225]) * 255

app = FastAPI()
app.get("/v2/health/ready")(ready)


def pixels_of(file):
    image = Image.open(io.BytesIO(file))
    ImageOps.exif_transpose(image, in_place=True)
    width, height = (side * SHORT_SIDE // min(image.size) for side in image.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    image = image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    pixels = (np.asarray(image, np.float32)[top : top + SIDE, left : left + SIDE] - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


@app.post("/v1/models/model:predict")
async def predict(request: Request):
    logits = session.run(None, {"pixel_values": pixels_of(await request.body())})[0][0]
    scores = np.exp(logits - logits.max())
    scores /= scores.sum()
    best = [{"label": int(number), "score": float(scores[number])} for number in np.argsort(-scores)[:5]]
    return Response(orjson.dumps({"predictions": [best]}), media_type="application/json")
