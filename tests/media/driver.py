"""Calls engine/media through driver.c."""

import io
import json
import os
import subprocess

import numpy as np
from PIL import Image
from support.paths import BINARY


class MediaError(Exception):
    """Reads "CODE: message"."""


def call(words, file, **variables):
    """The tensor, and the driver's other notes."""
    environment = (
        os.environ | {"OPENBLAS_NUM_THREADS": "1"} | {name: str(value) for name, value in variables.items()}
    )
    command = [BINARY.parent / "media_driver", *map(str, words)]
    done = subprocess.run(command, input=file, env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr.decode(errors="replace")) == (0, "")
    line, rest = done.stdout.split(b"\n", 1)
    notes = json.loads(line)
    if "error" in notes:
        raise MediaError(f"{notes['error']}: {rest.decode()}")
    return np.frombuffer(rest, np.float32).reshape(notes["shape"]), notes


def photo(file, preprocessor, config=None, **variables):
    return call(["photo", json.dumps(preprocessor), json.dumps(config)], file, **variables)[0]


def picture(width, height):
    """Noise, in which a tap that is out of place shows, beside hard edges, at which filters overshoot."""
    pixels = np.random.default_rng([width, height]).integers(0, 256, (height, width, 3), np.uint8)
    pixels[:, : width // 2] = np.where(pixels[:, : width // 2] > 127, 255, 0)
    return Image.fromarray(pixels)


def saved(image, kind="BMP", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def resized(image, size, resample):
    """Across and then down, as Pillow did before 13, which chooses the cheaper order."""
    return image.resize((size[0], image.height), resample).resize(size, resample)


def planes(image):
    return np.asarray(image).transpose(2, 0, 1)
