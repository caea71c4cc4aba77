"""Random choices, shapes and arrays. After `reseed`, everything drawn depends on that seed alone."""

import math
import random

import ml_dtypes
import numpy as np
from support.models import RNG

F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
HALVES = (F16, BF16)
FLOATS = (*HALVES, F32, F64)
# On both sides of the widths of vectors and tiles.
AWKWARD = (7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 47, 63, 64, 65, 97, 129)
SPECIAL = (
    np.nan,
    np.inf,
    -np.inf,
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.5,
    1e-4,
    -1e-4,
    20.0,
    -20.0,
    95.0,
    -95.0,
    3e4,
)
WORDS = np.array(["", "a", "b", "ab", "A", "été", "two words", "x" * 40], object)

CHOICES = random.Random()
between = CHOICES.randint


def reseed(seed):
    CHOICES.seed(seed)
    RNG.bit_generator.state = np.random.PCG64(seed).state


def pick(*choices):
    return CHOICES.choice(choices)


def chance(probability):
    return CHOICES.random() < probability


def maybe(*choices):
    """Half the time None, which leaves an attribute or an input out."""
    return pick(*choices) if chance(0.5) else None


def flag():
    return pick(None, 0, 1, 1)


def near(right, *wrong):
    """What a pass looks for, or now and then what it must leave alone."""
    return pick(*wrong) if chance(0.1) else right


def shuffled(items):
    items = list(items)
    return CHOICES.sample(items, len(items))


def some_of(items, least=1):
    items = shuffled(items)
    return items[: between(min(least, len(items)), len(items))]


def size(empty=False):
    if empty and chance(0.04):
        return 0
    return pick(*AWKWARD) if chance(0.2) else between(1, 5)


def shape(least=0, most=5, empty=True, limit=1500):
    """A few are large enough to be shared among threads."""
    dims = [size(empty) for _ in range(between(least, most))]
    if dims and chance(0.03):
        limit *= 40
        dims[between(0, len(dims) - 1)] = pick(257, 1000, 4099, 40001)
        dims[between(0, len(dims) - 1)] *= pick(1, 9, 33)
    while math.prod(max(d, 1) for d in dims) > limit:
        axis = between(0, len(dims) - 1)
        dims[axis] = (dims[axis] + 1) // 2
    return dims


def broadcastable(dims):
    """A shape that broadcasts to `dims`."""
    if chance(0.3):
        return list(dims)
    return [pick(1, d, d) for d in dims[pick(0, between(0, len(dims))) :]]


def replaced(dims, axis, length):
    dims = list(dims)
    dims[axis] = length
    return dims


def integers(dims, low, high, dtype=np.int64):
    return np.asarray(RNG.integers(low, high, dims, endpoint=True)).astype(dtype)


def uniform(dims, low, high, dtype=F32):
    return np.asarray(RNG.uniform(low, high, dims)).astype(dtype)


def normal(dims, scale=1.0, dtype=F32):
    return np.asarray(RNG.standard_normal(dims, F32) * F32.type(scale)).astype(dtype)


def values(dims, dtype=F32):
    """Moderate values, which are sometimes whole so that there are ties and zeros."""
    dtype = np.dtype(dtype)
    if dtype.kind == "O":
        return np.asarray(WORDS[integers(dims, 0, len(WORDS) - 1)], object)
    if dtype.kind == "c":
        return np.asarray(normal(dims) + 1j * normal(dims), dtype)
    if dtype in FLOATS:
        return integers(dims, -3, 3, dtype) if chance(0.15) else normal(dims, 1, dtype)
    return integers(dims, -9 if dtype.kind == "i" else 0, 1 if dtype.kind == "b" else 9, dtype)


def full_range(dims, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(RNG.integers(limits.min, limits.max, dims, dtype, endpoint=True))


def extremes(dims, dtype):
    """Often with NaN, infinities and the ends of an integer's range among the values."""
    x = values(dims, dtype)
    if chance(0.5) or not (x.dtype in FLOATS or x.dtype.kind in "iu"):
        return x
    if x.dtype in FLOATS:
        odd = np.append(SPECIAL, normal([8], 6)).astype(dtype)
    else:
        odd = np.append(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), full_range([6], dtype))
    return np.where(uniform(dims, 0, 1) < 0.4, odd[integers(dims, 0, len(odd) - 1)], x)
