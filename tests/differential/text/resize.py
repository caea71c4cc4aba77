"""Resize. Coordinates are exact fractions, so that ties fall as the formulas say."""

import dataclasses
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
NEAREST = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@dataclasses.dataclass
class Axis:
    number: int
    length: int
    resized: int
    scale: Fraction
    start: Fraction
    end: Fraction

    def coordinates(self, transform):
        last, steps, scale = self.length - 1, self.resized - 1, self.scale

        def half_pixel(x):
            return (x + HALF) / scale - HALF

        formula = {
            "half_pixel": half_pixel,
            "half_pixel_symmetric": lambda x: HALF * (self.length - self.resized / scale) + half_pixel(x),
            "pytorch_half_pixel": lambda x: half_pixel(x) if steps else 0,
            "align_corners": lambda x: Fraction(x * last, max(steps, 1)),
            "asymmetric": lambda x: x / scale,
            "tf_crop_and_resize": lambda x: (
                last * (self.start + (self.end - self.start) * (Fraction(x, steps) if steps else HALF))
            ),
        }[transform]
        return [formula(x) for x in range(self.resized)]


def is_unchanged(axis):
    return (axis.scale, axis.start, axis.end) == (1, 0, 1)


def transform_of(a):
    return a.get("coordinate_transformation_mode", "half_pixel")


def axes_of(a):
    numbers = a.get("axes", range(a["X"].ndim))
    lengths = [a["X"].shape[number] for number in numbers]
    if "sizes" in a:
        scales = [Fraction(size, n) for size, n in zip(a["sizes"].tolist(), lengths, strict=True)]
        if choose := {"not_larger": min, "not_smaller": max}.get(a.get("keep_aspect_ratio_policy")):
            scales = [choose(scales)] * len(scales)
    else:
        scales = [Fraction(scale) for scale in a["scales"].tolist()]
    resized = [
        math.floor(n * scale + HALF * ("sizes" in a)) for n, scale in zip(lengths, scales, strict=True)
    ]
    roi = (
        a["roi"].tolist()
        if transform_of(a) == "tf_crop_and_resize"
        else [0] * len(lengths) + [1] * len(lengths)
    )
    starts, ends = map(Fraction, roi[: len(lengths)]), map(Fraction, roi[len(lengths) :])
    return [Axis(*fields) for fields in zip(numbers, lengths, resized, scales, starts, ends, strict=True)]


def filter_weights(a, distances):
    if a["mode"] == "linear":
        return np.maximum(1 - distances, 0)
    c = a.get("cubic_coeff_a", -0.75)
    inner, outer = (
        np.polyval([c + 2, -c - 3, 0, 1], distances),
        np.polyval([c, -5 * c, 8 * c, -4 * c], distances),
    )
    return np.select([distances <= 1, distances < 2], [inner, outer])


def resample(a, y, axis, coordinates):
    if a["mode"] == "nearest":
        rounding = NEAREST[a.get("nearest_mode", "round_prefer_floor")]
        return y.take(np.array([rounding(x) for x in coordinates], int), axis.number, mode="clip")
    squeeze = float(min(axis.scale, 1)) if a.get("antialias") else 1
    margin = 0 if a.get("exclude_outside") else math.ceil(2 / squeeze) + axis.length
    taps = np.arange(-margin, axis.length + margin)
    weights = filter_weights(a, abs(np.array(coordinates, float)[:, None] - taps) * squeeze)
    weights /= np.where(weights.any(1), weights.sum(1), 1)[:, None]
    return np.moveaxis(
        np.tensordot(weights, y.take(taps, axis.number, mode="clip"), (1, axis.number)), 0, axis.number
    )


def marked(a, shape, test):
    """The outputs for which `test(coordinate, axis)` holds on some axis."""
    mask = np.zeros(shape, bool)
    for axis in axes_of(a):
        mask.swapaxes(0, axis.number)[
            np.array([test(x, axis) for x in axis.coordinates(transform_of(a))], bool)
        ] = True
    return mask


def resize(a):
    y = a["X"].astype(float)
    for axis in axes_of(a):
        y = resample(a, y, axis, axis.coordinates(transform_of(a)))
    if transform_of(a) == "tf_crop_and_resize":
        y[marked(a, y.shape, lambda x, axis: not 0 <= x <= axis.length - 1)] = a.get("extrapolation_value", 0)
    return [y.astype(a["X"].dtype)]
