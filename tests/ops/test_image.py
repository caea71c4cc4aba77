import io
import struct
import zlib

import numpy as np
import pytest
from onnx import helper
from PIL import Image, ImageOps
from support.models import RNG, OnnxdError, assert_same, make_model, run_onnxd

PICTURE = Image.fromarray(RNG.integers(0, 256, (5, 6, 3), np.uint8)).resize((37, 21))


def encode(kind, mode="RGB", **options):
    buffer = io.BytesIO()
    PICTURE.convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def decode(files, pixel_format="RGB"):
    feeds = {f"x{i}": np.frombuffer(file, np.uint8) for i, file in enumerate(files)}
    nodes = [
        helper.make_node("ImageDecoder", [name], [f"y{name}"], pixel_format=pixel_format) for name in feeds
    ]
    return run_onnxd(make_model(nodes, feeds, [node.output[0] for node in nodes]), feeds)


def bmp(width, height, bits, compression, colours, pixels):
    header = (
        struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, len(pixels), 0, 0, 0, 0)
        + colours
    )
    return b"BM" + struct.pack("<III", 14 + len(header) + len(pixels), 0, 14 + len(header)) + header + pixels


def png(width, height, bits, colour_type, interlaced, rows):
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


FILES = [
    *(encode("JPEG", mode) for mode in ("RGB", "L", "CMYK")),
    encode("JPEG", progressive=True, subsampling=0),
    *(encode("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    png(2, 2, 8, 0, 1, b"\0\x10\0\x20\0\x30\x40"),
    png(1, 1, 16, 2, 0, b"\0\x12\x34\x56\x78\x9a\xbc"),
    *(encode("BMP", mode) for mode in ("RGB", "RGBA", "L", "P", "1")),
    bmp(3, -2, 4, 0, RNG.bytes(64), RNG.bytes(8)),
    bmp(3, 2, 16, 0, b"", RNG.bytes(16)),
    bmp(3, 2, 16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), RNG.bytes(16)),
    bmp(5, 2, 8, 1, RNG.bytes(1024), bytes([2, 9, 0, 3, 1, 2, 3, 0, 0, 0, 5, 200, 0, 1])),
    bmp(7, 2, 4, 2, RNG.bytes(64), bytes([3, 0x12, 0, 4, 0x34, 0x56, 0, 0, 7, 0xAB, 0, 1])),
    encode("WEBP"),
    encode("WEBP", "RGBA", lossless=True),
    *(encode("PPM", mode) for mode in ("RGB", "L", "1")),
    b"P1\n# a comment\n3 2\n101\n0 1 0\n",
    b"P2 2 2 15\r\n0 7\r\n8 15\r\n",
    b"P3 1 1 255 1 2 3",
    b"P6 1 1 1000\n\x00\x00\x01\xf5\x03\xe8",
]


@pytest.mark.parametrize("pixel_format", ["RGB", "BGR", "Grayscale"])
def test_agrees_with_pillow(pixel_format):
    for actual, file in zip(decode(FILES, pixel_format), FILES, strict=True):
        image = Image.open(io.BytesIO(file)).convert("RGB")
        expected = np.array(image.convert("L"))[..., None] if pixel_format == "Grayscale" else np.array(image)
        assert_same(actual, expected[..., ::-1] if pixel_format == "BGR" else expected)


def test_what_cannot_be_decoded_gives_an_empty_image():
    files = [b"", b"not an image", b"P", b"BM", *(file[: len(file) * 2 // 3] for file in FILES)]
    assert {image.shape for image in decode(files)} == {(0, 0, 3)}


def test_damaged_pixels_do_no_harm():
    files = [bytearray(file) for file in FILES for _ in range(8)]
    for file in files:
        file[RNG.integers(len(file) * 3 // 4, len(file))] = RNG.integers(256)
    assert all(image.shape[2] == 3 for image in decode(files))


@pytest.mark.parametrize(("kind", "name"), [("TIFF", "TIFF"), ("JPEG2000", "JPEG 2000")])
def test_other_formats_are_refused_by_name(kind, name):
    with pytest.raises(OnnxdError, match=f"{name} images are not supported"):
        decode([encode(kind)])


@pytest.mark.parametrize("file", [png(2**30, 2**30, 8, 2, 0, b""), bmp(2**30, 2**30, 8, 1, b"", b"\0\1")])
def test_a_huge_declared_size_is_refused(file):
    with pytest.raises(OnnxdError, match="1073741824 x 1073741824 pixels"):
        decode([file])


def exif(orientation, order=">", kind="H", directory=8, count=2):
    """The camera's make, and then the orientation."""
    head = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, directory, count)
    make = struct.pack(f"{order}HHI4s", 0x10F, 2, 4, b"abc")
    entry = struct.pack(f"{order}HHI{kind}", 0x112, 3 if kind == "H" else 4, 1, orientation)
    return head + make + entry.ljust(16, b"\0")


def with_segment(file, content):
    return file[:2] + b"\xff\xe1" + struct.pack(">H", len(content) + 2) + content + file[2:]


def with_chunk(file, content, at=33):
    chunk = b"eXIf" + content
    return (
        file[:at] + struct.pack(">I", len(content)) + chunk + struct.pack(">I", zlib.crc32(chunk)) + file[at:]
    )


def tagged(kind, data):
    return (
        with_segment(encode(kind), b"Exif\0\0" + data) if kind == "JPEG" else with_chunk(encode(kind), data)
    )


def test_photos_are_turned_upright():
    files = [
        tagged(kind, exif(orientation, order))
        for kind in ("JPEG", "PNG")
        for order in "<>"
        for orientation in range(1, 9)
    ]
    several_tiles = io.BytesIO()
    PICTURE.resize((150, 70)).save(several_tiles, "PNG")
    files += [with_chunk(several_tiles.getvalue(), exif(orientation)) for orientation in (3, 7)]
    files += [
        tagged("JPEG", exif(8, kind="I")),
        encode("JPEG", "CMYK", exif=b"Exif\0\0" + exif(6), progressive=True),
        with_segment(tagged("JPEG", exif(6)), b"another program's \xff\xda data"),
        with_chunk(encode("PNG"), exif(6), at=-12),
        with_chunk(encode("PNG"), b"Exif\0\0" + exif(5)),
    ]
    upright = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB") for file in files]
    assert all(picture.height > picture.width for picture in upright[-6:])
    assert_same(decode(files), [np.asarray(picture) for picture in upright])
    assert_same(decode(files[5:6], "Grayscale"), [np.asarray(upright[5].convert("L"))[..., None]])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_senseless_exif_leaves_the_pixels_as_stored(kind):
    senseless = [exif(0), exif(9), exif(2**32 - 1, kind="I"), b"XX" + exif(6)[2:]]
    senseless += [exif(6, directory=offset) for offset in (38, 2**31, 2**32 - 1)]
    senseless += [exif(6, count=65535)[:size] for size in range(32)]
    stored = np.asarray(Image.open(io.BytesIO(encode(kind))))
    assert_same(decode([tagged(kind, data) for data in senseless]), [stored] * len(senseless))
