"""The limits of docs/photos.md, from both sides."""

import base64
import struct
import zlib

import pytest
from limits.capped import CappedDaemon
from PIL import Image
from support.task_folders import file_of, photo, photo_files, write_files

LABELS = list("abcdefg")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("photos") / "vit", photo_files(LABELS))


@pytest.fixture(scope="module")
def daemon(folder):
    with CappedDaemon(folder, "--request-memory-mb", 64) as running:
        yield running


def ask(daemon, body, model="vit"):
    return daemon.client.request("POST", f"/models/{model}", body)


def assert_refused(reply, status, cause):
    assert reply.status == status and cause in reply.json()["error"], reply.body


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def black_png(width, height, *chunks):
    """Of one bit a pixel."""
    header = png_chunk(b"IHDR", struct.pack(">II5B", width, height, 1, 0, 0, 0, 0))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes((1 + (width + 7) // 8) * height), 1))
    return b"".join([b"\x89PNG\r\n\x1a\n", header, pixels, *chunks, png_chunk(b"IEND", b"")])


def turning(entries_before=0):
    """EXIF data that asks for a quarter turn."""
    entries = struct.pack(">HHIH2x", 1, 3, 1, 0) * entries_before + struct.pack(">HHIH2x", 0x112, 3, 1, 6)
    return b"MM\0*" + struct.pack(">IH", 8, entries_before + 1) + entries


@pytest.mark.slow
def test_the_most_pixels_are_served(folder):
    with CappedDaemon(folder, "--request-memory-mb", 400) as daemon:
        daemon.cap_mb += 400
        assert ask(daemon, black_png(16384, 8192)).ok().json() == ask(daemon, black_png(2, 1)).ok().json()


def test_more_pixels_are_refused(daemon):
    assert_refused(ask(daemon, black_png(16385, 8192)), 413, "the limit is 134217728 pixels")


@pytest.mark.parametrize("order", [1, -1])
def test_elongation(daemon, order):
    ask(daemon, black_png(*[1000, 10][::order])).ok()
    assert_refused(ask(daemon, black_png(*[1001, 10][::order])), 413, "100 times")


@pytest.mark.parametrize(
    ("chunks", "rows"), [([], 5461), ([png_chunk(b"eXIf", turning())], 2730)], ids=[1, 2]
)
def test_memory_is_three_bytes_a_pixel_and_twice_that_to_turn(daemon, chunks, rows):
    ask(daemon, black_png(4096, rows * 97 // 100, *chunks)).ok()
    assert_refused(ask(daemon, black_png(4096, rows + 1, *chunks)), 413, f"an image of 4096 x {rows + 1}")


def test_the_scans_of_a_jpeg(daemon):
    """The second of its six scans is repeated."""
    file = file_of(Image.new("L", (256, 256)), progressive=True)
    start = file.index(b"\xff\xda", file.index(b"\xff\xda") + 1)
    end = file.index(b"\xff\xc4", start)
    assert file.count(b"\xff\xda") == 6
    ask(daemon, file[:end] + file[start:end] * 94 + file[end:]).ok()
    assert_refused(ask(daemon, file[:end] + file[start:end] * 95 + file[end:]), 413, "100 scans")


def test_exif_is_read_to_its_end_and_no_further(daemon):
    """After a million other chunks, in the last entry that a directory can have."""
    file, others = file_of(photo(), "PNG"), png_chunk(b"teXt", b"") * 1_000_000

    def answer(exif):
        return ask(daemon, file[:-12] + others + png_chunk(b"eXIf", exif) + file[-12:]).ok().json()

    turned = file_of(photo().transpose(Image.Transpose.ROTATE_270), "PNG")
    stored, upright = (ask(daemon, body).ok().json() for body in (file, turned))
    assert answer(turning(65534)) == upright != stored
    assert answer(turning(65534)[:-3]) == stored
    assert answer(b"MM\0*\xff\xff\xff\xff") == stored


def test_the_number_of_photos(daemon):
    """Their tensors together would pass the memory of a request."""
    one = base64.b64encode(black_png(1, 1)).decode()
    assert len(ask(daemon, {"inputs": [one] * 8192}).ok().json()) == 8192
    assert_refused(ask(daemon, {"inputs": [one] * 8193}), 413, "may have 8192 photos")


def test_the_sides_that_a_preprocessor_names(tmp_path):
    for side in (8192, 8193):
        write_files(tmp_path / str(side), photo_files(LABELS, size=side, do_center_crop=True, crop_size=32))
    with CappedDaemon("--models", tmp_path) as daemon:
        ask(daemon, black_png(9, 9), 8192).ok()
        assert_refused(ask(daemon, black_png(9, 9), 8193), 400, "from 1 to 8192")
