"""The sliding-window operators."""

import itertools

import numpy as np


class Geometry:
    def __init__(self, arguments, kernel):
        self.rank, self.kernel = len(kernel), np.array(kernel)
        self.strides = np.array(arguments.get("strides", [1] * self.rank))
        self.dilations = np.array(arguments.get("dilations", [1] * self.rank))
        self.before, self.after = np.reshape(arguments.get("pads", [0] * 2 * self.rank), (2, -1))
        self.reach = (self.kernel - 1) * self.dilations + 1
        self.auto_pad, self.ceil_mode = arguments.get("auto_pad", ""), arguments.get("ceil_mode", 0)
        self.same = self.auto_pad.startswith("SAME")

    def share_padding(self, total):
        total = np.maximum(total, 0)
        self.before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.after = total - self.before

    def positions(self, image):
        image = np.array(image)
        if self.same:
            self.share_padding((-(-image // self.strides) - 1) * self.strides + self.reach - image)
        room = image + self.before + self.after - self.reach
        if not self.ceil_mode:
            return room // self.strides + 1
        count = -(-room // self.strides) + 1
        return count - ((count - 1) * self.strides >= image + self.before)

    def taps(self, positions):
        """Each place in the kernel, with the elements of the padded image that it meets."""
        for tap in itertools.product(*map(range, self.kernel)):
            bounds = zip(tap * self.dilations, positions, self.strides, strict=True)
            yield tap, (..., *(slice(first, first + count * step, step) for first, count, step in bounds))

    def gather(self, x, padding, beyond):
        """[taps, N, C, *positions]. Only `ceil_mode` reaches beyond the padding."""
        positions = self.positions(x.shape[2:])
        x = np.pad(x, [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)], constant_values=padding)
        x = np.pad(x, [(0, 0), (0, 0), *((0, stride) for stride in self.strides)], constant_values=beyond)
        return np.stack([x[place] for _, place in self.taps(positions)])

    def scatter(self, columns, image):
        """The transpose of `gather`."""
        positions = columns.shape[3:]
        padded = np.maximum(
            image + self.before + self.after, (np.array(positions) - 1) * self.strides + self.reach
        )
        y = np.zeros([*columns.shape[1:3], *padded])
        for column, (_, place) in zip(columns, self.taps(positions), strict=True):
            y[place] += column
        return y[(..., *map(slice, self.before, self.before + image))]


def by_channel(values, rank):
    return np.reshape(values, (-1, *[1] * rank)).astype(float)


def convolve(a, x, w):
    geometry, groups = Geometry(a, w.shape[2:]), a["group"]
    columns = geometry.gather(x.astype(float), 0, 0)
    taps, batch, _, *positions = columns.shape
    columns = columns.reshape(taps, batch, groups, w.shape[1], np.prod(positions))
    filters = w.astype(float).reshape(groups, -1, w.shape[1], taps)
    y = np.einsum("tngcp,gfct->ngfp", columns, filters, optimize=True).reshape(batch, len(w), *positions)
    return y + by_channel(a.get("B", 0), geometry.rank)


def conv(a):
    return [convolve(a, a["X"], a["W"]).astype(a["X"].dtype)]


def conv_integer(a):
    w = a["w"] - by_channel(a.get("w_zero_point", 0), a["w"].ndim - 1)
    return [convolve(a, a["x"] - float(a.get("x_zero_point", 0)), w).astype(np.int32)]


def requantize(sums, factor, zero_point):
    limits = np.iinfo(zero_point.dtype)
    return [np.clip(np.rint(sums * factor) + zero_point, limits.min, limits.max).astype(zero_point.dtype)]


def conv_quantized(a):
    factor = by_channel(a["x_scale"] * a["w_scale"] / a["y_scale"], a["w"].ndim - 2)
    return requantize(conv_integer(a)[0], factor, a["y_zero_point"])


def conv_transpose(a):
    x, w, groups = a["X"], a["W"], a["group"]
    geometry, inputs = Geometry(a, w.shape[2:]), np.array(x.shape[2:])
    full = geometry.strides * (inputs - 1) + a.get("output_padding", 0) + geometry.reach
    image = inputs * geometry.strides if geometry.same else full - geometry.before - geometry.after
    if geometry.same:
        geometry.share_padding(full - image)
    grouped = x.astype(float).reshape(len(x), groups, len(w) // groups, -1)
    filters = w.astype(float).reshape(groups, len(w) // groups, w.shape[1], -1)
    columns = np.einsum("ngcp,gcft->tngfp", grouped, filters, optimize=True)
    y = geometry.scatter(columns.reshape(len(columns), len(x), -1, *inputs), image)
    return [(y + by_channel(a.get("B", 0), geometry.rank)).astype(x.dtype)]


def columns_to_image(a):
    x, geometry = a["input"], Geometry(a, a["block_shape"])
    columns = x.astype(float).reshape(
        len(x), -1, geometry.kernel.prod(), *geometry.positions(a["image_shape"])
    )
    return [geometry.scatter(np.moveaxis(columns, 2, 0), a["image_shape"]).astype(x.dtype)]


def windows(a, x, padding, beyond):
    return Geometry(a, a["kernel_shape"]).gather(x.astype(float), padding, beyond)


def max_pool(a):
    x = a["X"]
    places = np.arange(x.size).reshape(x.shape)
    if a.get("storage_order"):
        spatial = range(x.ndim - 1, 1, -1)
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *spatial)
    candidates = windows(a, x, -np.inf, -np.inf)
    places = np.take_along_axis(windows(a, places, -1, -1), candidates.argmax(0)[None], 0)[0]
    return [candidates.max(0).astype(x.dtype), places.astype(np.int64)]


def average_pool(a):
    counts = windows(a, np.ones(a["X"].shape), a.get("count_include_pad", 0), 0).sum(0)
    return [(windows(a, a["X"], 0, 0).sum(0) / counts).astype(a["X"].dtype)]


def lp_pool(a):
    p = a.get("p", 2)
    return [((abs(windows(a, a["X"], 0, 0)) ** p).sum(0) ** (1 / p)).astype(a["X"].dtype)]
