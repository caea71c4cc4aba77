"""What a folder's files mean. Each row states it for one photo, and `heavy` asks transformers and timm."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from support.paths import CACHE

from media.driver import MediaError, call, photo, picture, planes, resized, saved

NEAREST, LANCZOS, BILINEAR, BICUBIC = range(4)
HALVES = [0.5] * 3, [0.5] * 3
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
OPENAI = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]
UNCHANGED = [0] * 3, [1] * 3
PHOTO = picture(403, 300)


def new(name, **settings):
    return {"image_processor_type": f"{name}ImageProcessor"} | settings, {}


def old(name, **settings):
    return {"feature_extractor_type": f"{name}FeatureExtractor"} | settings, {}


def typed(model_type, **settings):
    return settings, {"model_type": model_type}


def timm(height=224, width=224, **settings):
    return None, {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, height, width]} | settings}


def edges(shortest, longest):
    return {"shortest_edge": shortest, "longest_edge": longest}


# The files; then for PHOTO the filter, the size after it, the crop's left, top and side, and the statistics.
CASES = {
    "vit": (typed("vit", size=224), BILINEAR, (224, 224), None, HALVES),
    "vit oblong": (new("ViT", size={"height": 40, "width": 72}, resample=1), LANCZOS, (72, 40), None, HALVES),
    "swin": (
        typed("swin", size=96, image_mean=0.25, image_std=2),
        BILINEAR,
        (96, 96),
        None,
        ([0.25] * 3, [2] * 3),
    ),
    "deit": (old("DeiT", size=256, crop_size=224), BICUBIC, (256, 256), (16, 16, 224), HALVES),
    "beit": (old("Beit", size=224, crop_size=100), BICUBIC, (224, 224), None, HALVES),
    "clip": (old("CLIP", size=224, crop_size=224), BICUBIC, (300, 224), (38, 0, 224), OPENAI),
    "clip padded": (new("CLIP", size=50, crop_size=61), BICUBIC, (67, 50), (3, -6, 61), OPENAI),
    "siglip": (new("Siglip"), BICUBIC, (224, 224), None, HALVES),
    "dinov2": (typed("dinov2", size={"shortest_edge": 256}), BICUBIC, (343, 256), (59, 16, 224), OPENAI),
    "resnet": (old("ConvNext", size=224, crop_pct=0.875), BICUBIC, (343, 256), (59, 16, 224), HALVES),
    "convnext 0.9": (new("ConvNext", size=224, crop_pct=0.9), BICUBIC, (333, 248), (54, 12, 224), HALVES),
    "convnext 384": (typed("convnext", size=384, crop_pct=None), BICUBIC, (384, 384), None, HALVES),
    "mobilenet 1": (new("MobileNetV1"), BILINEAR, (343, 256), (59, 16, 224), HALVES),
    "mobilenet 2": (old("MobileNetV2", size=128, crop_size=96), BILINEAR, (171, 128), (37, 16, 96), HALVES),
    "detr": (new("Detr"), BILINEAR, (1074, 800), None, IMAGENET),
    "detr limited": (old("Detr", size=200, max_size=250), BILINEAR, (250, 186), None, IMAGENET),
    "conditional": (new("ConditionalDetr", size=edges(100, 400)), BILINEAR, (134, 100), None, IMAGENET),
    "deformable": (new("DeformableDetr", size=100), BILINEAR, (134, 100), None, IMAGENET),
    "rt-detr": (new("RTDetr"), BILINEAR, (640, 640), None, UNCHANGED),
    "yolos": (old("Yolos", size=200, max_size=250), BILINEAR, (240, 176), None, IMAGENET),
    "timm": (timm(), BICUBIC, (343, 256), (60, 16, 224), IMAGENET),
    "timm 0.95": (
        timm(crop_pct=0.95, mean=HALVES[0], std=HALVES[1]),
        BICUBIC,
        (315, 235),
        (46, 6, 224),
        HALVES,
    ),
    "timm squash": (
        timm(crop_mode="squash", interpolation="nearest"),
        NEAREST,
        (256, 256),
        (16, 16, 224),
        IMAGENET,
    ),
}
ONLY_FOR_PEERS = {
    "timm border": timm(crop_mode="border", crop_pct=1.15),
    "timm oblong": timm(64, 97, interpolation="bilinear"),
    "vit cropped": new("ViT", size=64, do_center_crop=True, crop_size=41, rescale_factor=0.5),
    "not resized": new("CLIP", do_resize=False, do_normalize=False),
}


@pytest.mark.parametrize("name", CASES)
def test_files_mean_what_their_class_says(name):
    files, resample, size, crop, (mean, deviation) = CASES[name]
    image = resized(PHOTO, size, resample)
    if crop:
        left, top, side = crop
        image = image.crop((left, top, left + side, top + side))
    assert_allclose(
        photo(saved(PHOTO), *files), planes((np.asarray(image) / 255 - mean) / deviation), atol=1e-5
    )


def test_timms_border_has_the_mean_colour():
    expected = Image.new("RGB", (64, 64), (124, 116, 104))
    expected.paste(PHOTO.resize((64, 48), BICUBIC), (0, 8))
    actual = photo(saved(PHOTO), *timm(64, 64, crop_mode="border", crop_pct=1))
    assert_allclose(actual, planes((np.asarray(expected) / 255 - IMAGENET[0]) / IMAGENET[1]), atol=1e-5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ((None, None), "INVALID_MODEL: .*needs a preprocessor_config.json"),
        (([], None), "INVALID_MODEL: preprocessor_config.json: it must be an object"),
        (new("Donut"), "UNSUPPORTED: .*'DonutImageProcessor'"),
        (new("ViTMatte"), "UNSUPPORTED: .*'ViTMatteImageProcessor'"),
        (typed("mobile", size=224), "UNSUPPORTED: .*'image_processor_type' is missing.*'mobile'"),
        (({"size": 224}, None), "UNSUPPORTED: .*'image_processor_type' is missing"),
        (new("Siglip", size=224), "UNSUPPORTED: .*bare 'size'"),
        (new("ViT", resample=5), "UNSUPPORTED: .*'resample'"),
        (new("Detr", pad_size={"height": 9, "width": 9}), "UNSUPPORTED: .*'pad_size'"),
        (new("Detr", size={"max_height": 9, "max_width": 9}), "UNSUPPORTED: .*'size'"),
        *(
            (new("ViT", size=size), "INVALID_MODEL: .*'size'")
            for size in (0, 8193, 1.5, "224", {"height": 3})
        ),
        (new("Yolos", size={"shortest_edge": 100}), "INVALID_MODEL: .*'longest_edge'"),
        (new("ViT", do_resize="false"), "INVALID_MODEL: .*'do_resize' must be true or false"),
        (new("ViT", image_std=[1, 0, 1]), "INVALID_MODEL: .*'image_std'"),
        (new("ViT", image_mean=[0.5]), "INVALID_MODEL: .*'image_mean'"),
        (new("ConvNext", crop_pct=0), "INVALID_MODEL: .*'crop_pct'"),
        (timm(interpolation="random"), "UNSUPPORTED: config.json: 'interpolation' cannot be 'random'"),
        (timm(input_size=[1, 28, 28]), "UNSUPPORTED: .*'input_size'"),
    ],
)
def test_what_would_need_a_guess_is_refused_by_name(files, message):
    with pytest.raises(MediaError, match=message):
        photo(b"", *files)


def ask_peers(folder):
    subprocess.run(
        [CACHE / "torch/bin/python", "-P", Path(__file__).with_name("peers.py"), folder], check=True
    )


@pytest.mark.heavy
def test_transformers_and_timm_agree(tmp_path):
    folders = {name: case[0] for name, case in CASES.items()} | ONLY_FOR_PEERS
    for name, files in folders.items():
        (tmp_path / name).mkdir()
        for file, contents in zip(("preprocessor_config.json", "config.json"), files, strict=True):
            if contents is not None:
                (tmp_path / name / file).write_text(json.dumps(contents))
    sizes = [(403, 300), (300, 403), (224, 224), (333, 1000), (41, 37), (901, 200), (186, 251), (251, 186)]
    for width, height in sizes:
        picture(width, height).save(tmp_path / f"{width}x{height}.png")
    ask_peers(tmp_path)
    for name, files in folders.items():
        for path in tmp_path.glob("*.png"):
            expected = np.load(tmp_path / name / f"{path.stem}.npy")
            assert_allclose(
                photo(path.read_bytes(), *files), expected, atol=1e-5, err_msg=f"{name}, {path.stem}"
            )


@pytest.mark.heavy
def test_whispers_feature_extractor_agrees(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 500_000) * np.sin(np.arange(500_000) / 3000) ** 8
    for count in (9_000, 500_000):
        noise[:count].astype(np.float32).tofile(tmp_path / f"{count}.floats")
    ask_peers(tmp_path)
    for path in tmp_path.glob("*.floats"):
        for bins in (80, 128):
            expected = np.load(tmp_path / f"{path.stem}-{bins}.npy")
            assert_allclose(call(["mel", bins, 0], path.read_bytes())[0], expected, atol=1e-4)
