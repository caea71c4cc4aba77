"""Photos to labels and boxes, against Pillow, ONNX Runtime and NumPy."""

import base64
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from PIL import Image, ImageOps
from support.daemon import Daemon
from support.task_folders import (
    DEVIATION,
    MEAN,
    constant_detector,
    file_of,
    photo,
    photo_files,
    session_of,
    softmax,
    write_files,
)

LABELS = [f"kind {i}" for i in range(7)]
ULTRALYTICS = {
    "task": "detect",
    "stride": "32",
    "imgsz": "[64, 64]",
    "names": "{0: 'cat', 1: \"dog's\", 2: 'caf\\xe9'}",
}
# Centre, size, and the score of each class. The second box is the first's double, and the last is too faint.
ANCHORS = np.array(
    [
        [16, 32, 16, 16, 0.9, 0.1, 0],
        [17, 32, 16, 16, 0.8, 0, 0],
        [17, 32, 16, 16, 0, 0.7, 0],
        [60, 20, 16, 16, 0, 0, 0.3],
        [40, 40, 8, 8, 0.2, 0, 0],
    ]
)
# In a photo of 128 by 64, which lies 16 pixels down in its letterbox at half its size.
SEEN = [("cat", 0.9, 16, 16, 48, 48), ("dog's", 0.7, 18, 16, 50, 48), ("café", 0.3, 104, 0, 128, 24)]
WIDE = file_of(photo(size=(128, 64)))
FINISHED = [[8, 24, 24, 40, 0.9, 0], [9, 24, 25, 40, 0.7, 1], [52, 12, 68, 28, 0.3, 2], [0] * 6]
QUERIES = {
    "logits": np.log([[0.1, 0.6, 0.3], [0.1, 0.1, 0.8], [0.9, 0.05, 0.05]]),
    "pred_boxes": [[0.5, 0.5, 0.25, 0.5], [0.5, 0.5, 1, 1], [0.125, 0.75, 0.25, 0.25]],
}


def yolo(output, metadata):
    return {"model.onnx": constant_detector({"output0": output}, (64, 64), metadata)}


def detr(model_type, labels):
    config = {"architectures": ["DetrForObjectDetection"], "model_type": model_type}
    return {
        "model.onnx": constant_detector(QUERIES, ("height", "width"), with_mask=True),
        "config.json": config | {"id2label": dict(enumerate(labels))},
        "preprocessor_config.json": {
            "image_processor_type": "DetrImageProcessor",
            "size": {"shortest_edge": 40, "longest_edge": 100},
        },
    }


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    version_5 = {"stride": "32", "names": ULTRALYTICS["names"]}
    for name, files in {
        "vit": photo_files(LABELS),
        "misfit": photo_files(LABELS, size=64),
        "detr": detr("detr", ["cat", "dog"]),
        "sigmoids": detr("rt_detr", ["cat", "dog", "fox"]),
        "yolo5": yolo(np.insert(ANCHORS, 4, 1, axis=1), version_5),
        "yolo10": yolo(FINISHED, ULTRALYTICS),
        "yolo-kinds": yolo([0.2, 0.5, 0.3], ULTRALYTICS | {"task": "classify"}),
        "yolo-pose": yolo(ANCHORS.T, ULTRALYTICS | {"task": "pose"}),
    }.items():
        write_files(root / name, files)
    return write_files(root, {"yolo8.onnx": yolo(ANCHORS.T, ULTRALYTICS)["model.onnx"]})


@pytest.fixture(scope="module")
def daemon(root):
    with Daemon("--models", root, "--threads", 3) as daemon:
        yield daemon


def b64(file):
    return {"b64": base64.b64encode(file).decode()}


def assert_classified(answer, root, file, count=5):
    image = ImageOps.exif_transpose(Image.open(BytesIO(file))).convert("RGB")
    pixels = (np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR)) / 255 - MEAN) / DEVIATION
    feeds = {"pixel_values": pixels.transpose(2, 0, 1)[None].astype(np.float32)}
    scores = softmax(session_of(root / "vit").run(None, feeds)[0][0])
    given = [found["score"] for found in answer]
    assert given == pytest.approx(np.sort(scores)[::-1][:count], abs=5e-3)
    assert given == pytest.approx([scores[LABELS.index(found["label"])] for found in answer], abs=5e-3)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return file_of(photo(), exif=exif)


FILES = {
    "jpeg": file_of(photo()),
    "cmyk": file_of(photo().convert("CMYK")),
    "turned": turned(),
    "png": file_of(photo().convert("RGBA"), "PNG"),
    "webp": file_of(photo(), "WEBP"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_photo_is_classified_by_every_route(daemon, root, kind):
    file, client = FILES[kind], InferenceClient(f"{daemon.url}/models/vit")
    assert_classified(client.image_classification(file), root, file)
    assert_classified(client.image_classification(file, top_k=2), root, file, 2)
    for body in (file, {"instances": [b64(file)]}):
        reply = daemon.client.post("vit", body, {"Content-Type": "application/octet-stream"}).ok()
        (answer,) = reply.json()["predictions"]
        assert_classified(answer, root, file)


def test_the_hosting_route_takes_photos(root):
    with Daemon(root / "vit") as daemon:
        reply = daemon.client.request(
            "POST", "/invocations", FILES["png"], {"Content-Type": "image/png"}
        ).ok()
        assert_classified(reply.json()["predictions"][0], root, FILES["png"])


@pytest.mark.concurrency
def test_many_photos_of_many_requests(daemon, root):
    requests = [[file_of(photo(100 * count + i)) for i in range(count)] for count in (1, 27, 2, 9)]

    def ask(files):
        client = daemon.connect()
        reply = client.post("vit", {"instances": list(map(b64, files))}).ok()
        client.close()
        return reply.json()["predictions"]

    with ThreadPoolExecutor(len(requests)) as threads:
        for files, answers in zip(requests, threads.map(ask, requests), strict=True):
            for file, answer in zip(files, answers, strict=True):
                assert_classified(answer, root, file)


@pytest.mark.parametrize(
    ("model", "body", "status", "cause"),
    [
        ("vit", FILES["png"][:200], 400, "PNG"),
        ("vit", b"GIF89a", 400, "GIF"),
        ("vit", b"no photo", 400, "not JPEG, PNG"),
        ("vit", {"inputs": [b64(FILES["png"])] * 20 + [b64(FILES["png"][:200])]}, 400, "photo 20"),
        ("vit", {"inputs": "https://"}, 400, "fetches no URL"),
        ("vit", {"inputs": "a cat!"}, 400, "base64"),
        ("misfit", FILES["png"], 400, "takes 32 by 32 pixels, but its preprocessor makes 64 by 64"),
        ("yolo-pose", FILES["png"], 400, "'pose'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(daemon, model, body, status, cause):
    reply = daemon.client.request("POST", f"/models/{model}", body)
    assert reply.status == status and cause in reply.json()["error"]


def objects(answer):
    corners = "xmin", "ymin", "xmax", "ymax"
    return [(x["label"], round(x["score"], 3), *(x["box"][corner] for corner in corners)) for x in answer]


@pytest.mark.parametrize("model", ["yolo5", "yolo8", "yolo10"])
def test_ultralytics_boxes(daemon, model):
    assert objects(daemon.client.post(model, WIDE).ok().json()["predictions"][0]) == SEEN
    client = InferenceClient(f"{daemon.url}/models/{model}")
    assert objects(client.object_detection(WIDE)) == SEEN[:2]
    assert objects(client.object_detection(WIDE, threshold=0.75)) == SEEN[:1]


def test_ultralytics_classifiers_give_finished_scores(daemon):
    (answer,) = daemon.client.post("yolo-kinds", WIDE).ok().json()["predictions"]
    assert [(x["label"], x["score"]) for x in answer] == [("dog's", 0.5), ("café", 0.3), ("cat", 0.2)]


def test_detr_boxes(daemon):
    middle, corner = (48, 16, 80, 48), (0, 40, 32, 56)
    found = InferenceClient(f"{daemon.url}/models/detr").object_detection(WIDE)
    assert objects(found) == [("dog", 0.6, *middle), ("cat", 0.9, *corner)]
    found = InferenceClient(f"{daemon.url}/models/sigmoids").object_detection(WIDE, threshold=0.1)
    assert objects(found) == [("cat", 0.474, *corner), ("fox", 0.444, 0, 0, 128, 64), ("dog", 0.375, *middle)]
