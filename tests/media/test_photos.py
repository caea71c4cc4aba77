"""Photos against Pillow and OpenCV, byte for byte."""

import io
import struct

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from support.models import machine_isas

from media.driver import MediaError, call, photo, picture, planes, resized, saved

BYTES = {"image_processor_type": "ViTImageProcessor", "do_rescale": False, "do_normalize": False}
AS_IT_IS = BYTES | {"do_resize": False}
SMALL = picture(37, 21)


def random_sizes(seed, count):
    """Two sizes, of photos from a pixel up that are not too elongated."""
    sides = np.exp(np.random.default_rng(seed).uniform(0, 6.4, (4 * count, 4))).astype(int)
    return [row for row in sides.tolist() if max(row[:2]) <= 100 * min(row[:2])][:count]


@pytest.mark.parametrize("resample", range(4))
def test_resizing_equals_pillows(resample):
    cases = [
        *random_sizes(resample, 25),
        [64, 48, 64, 24],
        [64, 48, 32, 48],
        [3, 300, 7, 9],
        [90, 30, 21, 70],
    ]
    for turn, (width, height, new_width, new_height) in enumerate(cases):
        image = picture(width, height)
        settings = BYTES | {"size": [new_height, new_width], "resample": resample}
        actual = photo(saved(image), settings, ONNXD_ISA=machine_isas()[turn % len(machine_isas())])
        assert_array_equal(actual, planes(resized(image, (new_width, new_height), resample)))


@pytest.mark.parametrize("resample", range(4))
@pytest.mark.parametrize(("height", "width"), [(20, 33), (1, 1), (56, 18), (53, 71)])
def test_a_crop_is_part_of_the_whole_and_pads_with_black(resample, height, width):
    image = picture(201, 97)
    settings = BYTES | {
        "size": [51, 68],
        "resample": resample,
        "do_center_crop": True,
        "crop_size": [height, width],
    }
    left, top = (68 - width) // 2, (51 - height) // 2
    expected = resized(image, (68, 51), resample).crop((left, top, left + width, top + height))
    assert_array_equal(photo(saved(image), settings), planes(expected))


def test_the_letterbox_equals_opencvs():
    for width, height, box_width, box_height in [*random_sizes(9, 30), [128, 96, 64, 64], [64, 33, 64, 64]]:
        image, gain = picture(width, height), min(box_height / height, box_width / width)
        size = max(round(width * gain), 1), max(round(height * gain), 1)
        left, top = round((box_width - size[0]) / 2 - 0.1), round((box_height - size[1]) / 2 - 0.1)
        expected = np.full((box_height, box_width, 3), 114)
        expected[top : top + size[1], left : left + size[0]] = cv2.resize(np.asarray(image), size)
        actual, _ = call(["letterbox", box_height, box_width], saved(image))
        assert_allclose(actual * 255, planes(expected), atol=1e-3)


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


def test_boxes_go_back_to_the_upright_original():
    """The driver maps (10, 20) to (30, 40)."""
    turned = saved(picture(128, 256), "JPEG", exif=exif_of(6))
    assert call(["letterbox", 64, 64], turned)[1]["box"] == [40, 16, 120, 96]
    assert call(["letterbox", 64, 32], turned)[1]["box"] == [80, 0, 240, 128]
    cropped = '{"image_processor_type": "CLIPImageProcessor", "size": 64, "crop_size": 48}'
    assert call(["photo", cropped, "null"], turned)[1]["box"] == [100, 56, 140, 96]


def translucent():
    image = SMALL.copy()
    image.putalpha(picture(21, 37).transpose(Image.Transpose.TRANSPOSE).getchannel(0))
    return image


def inked(transform):
    """Four inks that all vary. Adobe's marker says whether they are stored as YCCK."""
    file = saved(Image.merge("CMYK", translucent().split()), "JPEG")
    at = file.index(b"Adobe") + 11
    return file[:at] + bytes([transform]) + file[at + 1 :]


def deep_png(channels):
    pixels = np.random.default_rng(1).integers(0, 65536, (5, 7, channels), np.uint16)
    return cv2.imencode(".png", pixels)[1].tobytes()


FILES = {
    "CMYK": inked(0),
    "YCCK": inked(2),
    "16-bit RGB": deep_png(3),
    "16-bit RGBA": deep_png(4),
    "alpha": saved(translucent(), "PNG"),
    "palette with alpha": saved(translucent().quantize(11), "PNG"),
    "colour key": saved(SMALL, "PNG", transparency=(255, 0, 0)),
    "lossy WebP": saved(SMALL, "WEBP"),
    "lossy WebP with alpha": saved(translucent(), "WEBP"),
    "lossless WebP with alpha": saved(translucent(), "WEBP", lossless=True, exact=True),
    "lossy WebP in several pieces": saved(picture(400, 300), "WEBP", quality=100, method=0),
    "lossless WebP in several pieces": saved(picture(400, 300), "WEBP", lossless=True, method=0),
    **{
        f"WebP turned {turn}": saved(SMALL, "WEBP", exif=exif_of(turn), icc_profile=b"odd")
        for turn in (2, 6, 7)
    },
}


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("name", FILES)
def test_pixels_equal_pillows(name):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[name]))).convert("RGB")
    assert_array_equal(photo(FILES[name], AS_IT_IS), planes(expected))
    with pytest.raises(MediaError, match=r"INVALID_INPUT: the (JPEG|PNG|WebP) file is damaged"):
        photo(FILES[name][: len(FILES[name]) // 2], AS_IT_IS)


def test_deep_grey_keeps_its_shades():
    shades = np.asarray(Image.open(io.BytesIO(deep_png(1)))) >> 8
    assert_array_equal(photo(deep_png(1), AS_IT_IS), [shades] * 3)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *((name, saved(SMALL, name)) for name in ("GIF", "TIFF", "AVIF")),
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("animated WebP", saved(SMALL, "WEBP", save_all=True, append_images=[SMALL.rotate(9)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(name, file):
    with pytest.raises(
        MediaError, match=f"INVALID_INPUT: {name} images are not supported: send JPEG, PNG, WebP"
    ):
        photo(file, BYTES)


@pytest.mark.parametrize("file", [b"", b"Please classify this", b"%PDF-1.7"])
def test_what_is_no_image_says_so(file):
    with pytest.raises(MediaError, match="INVALID_INPUT: the file is not an image"):
        photo(file, BYTES)


def declaring(kind, width, height):
    """A small file whose header claims that size."""
    if kind == "JPEG":
        file = saved(SMALL, kind)
        at = file.index(b"\xff\xc0") + 5
        return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]
    file = saved(SMALL, kind, lossless=True)
    return file[:21] + struct.pack("<I", width - 1 | height - 1 << 14) + file[25:]


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
@pytest.mark.parametrize(
    ("width", "height", "reason"),
    [(16000, 8400, "the limit is 134217728 pixels"), (5000, 5000, "")],
)
def test_a_bomb_is_refused_before_any_work(kind, width, height, reason):
    with pytest.raises(MediaError, match=f"TOO_LARGE: an image of {width} x {height} pixels.*{reason}"):
        photo(declaring(kind, width, height), BYTES, BUDGET=1 << 24, CHECKPOINTS=0)


def test_the_copy_of_a_turned_photo_is_charged_before_any_work():
    with pytest.raises(MediaError, match="TOO_LARGE: an image of 600 x 600"):
        photo(
            saved(Image.new("L", (600, 600)), "JPEG", exif=exif_of(6)), BYTES, BUDGET=2 << 20, CHECKPOINTS=0
        )


def test_any_budget_gives_the_answer_or_a_clean_refusal():
    file, outcomes = saved(picture(100, 80), "WEBP", exif=exif_of(8)), set()
    for budget in range(10_000, 600_000, 30_000):
        try:
            outcomes.add(photo(file, BYTES | {"size": 100}, BUDGET=budget).shape)
        except MediaError as error:
            outcomes.add(str(error).split(":")[0])
    assert outcomes == {"TOO_LARGE", (3, 100, 100)}


def test_resizing_stops_at_a_checkpoint():
    """Decoding passes one for each row."""
    with pytest.raises(MediaError, match="stopped at a checkpoint"):
        photo(saved(picture(20, 200), "PNG"), BYTES, CHECKPOINTS=205)
