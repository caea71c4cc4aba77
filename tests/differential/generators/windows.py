"""Convolutions, pools and resampling."""

import math

import numpy as np

from differential.case import operators
from differential.compare import Closeness
from differential.draw import (
    AWKWARD,
    F32,
    FLOATS,
    between,
    chance,
    flag,
    full_range,
    integers,
    maybe,
    normal,
    pick,
    shape,
    some_of,
    uniform,
    values,
)
from differential.generators.quantized import BYTES, byte_weights, power_of_two, zero_point

SUM = Closeness.SUM


class Window:
    """A kernel, and an image that holds it at least once."""

    def __init__(self, rank=None, dilates=True, large=False):
        self.rank = rank = rank or pick(1, 2, 2, 2, 3)
        self.kernel = pick([3] * rank, [1] * rank, *[[between(1, 4) for _ in range(rank)]] * 2)
        self.strides = maybe([between(1, 3) for _ in range(rank)])
        self.dilations = [between(1, 3) for _ in range(rank)] if dilates and chance(0.25) else None
        self.reach = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations or [1] * rank, strict=True)]
        self.auto_pad = pick("VALID", "SAME_UPPER", "SAME_LOWER") if chance(0.25) else None
        self.pads = None if self.auto_pad else maybe(*[[between(0, k - 1) for k in self.kernel * 2]])
        extra = [0, 200, 30, 6][rank] if large else [0, 9, 4, 2][rank]
        self.image = [reach + between(0, extra) for reach in self.reach]

    def attributes(self):
        names = "strides", "dilations", "auto_pad", "pads"
        return {name: getattr(self, name) for name in names} | {"kernel_shape": self.kernel}

    def positions(self):
        pads, strides = self.pads or [0] * 2 * self.rank, self.strides or [1] * self.rank
        spans = zip(self.image, self.reach, pads, pads[self.rank :], strides, strict=False)
        return [(n + before + after - reach) // stride + 1 for n, reach, before, after, stride in spans]


def channels(large):
    """The groups, and the inputs and outputs of each."""
    count = pick(*AWKWARD[:14]) if large else between(1, 4)
    plain = 1, count, pick(*AWKWARD[:14]) if large else between(1, 5)
    return pick(plain, plain, plain, (count, 1, pick(1, 1, 2)), (between(2, 3), between(1, 9), between(1, 9)))


def convolution_shapes(op, rank=None):
    large = chance(0.2)
    window, (groups, inputs, outputs) = Window(rank, large=large and chance(0.5)), channels(large)
    x_dims = [pick(1, 1, 2, 3), groups * inputs, *window.image]
    op.spare_reference(math.prod(x_dims) * math.prod(window.kernel) / 40)
    return window, groups, x_dims, [groups * outputs, inputs, *window.kernel]


def weights(dims, dtype=F32):
    return normal(dims, 1 / math.sqrt(max(math.prod(dims[1:]), 1)), dtype)


@operators("Conv", SUM, weight=12)
def conv(op):
    window, groups, x_dims, w_dims = convolution_shapes(op)
    x_dims[0] *= not chance(0.02)
    bias = maybe(values(w_dims[:1], op.dtype))
    op.node(values(x_dims, op.dtype), weights(w_dims, op.dtype), bias, group=groups, **window.attributes())


@operators("ConvInteger", weight=3)
def conv_integer(op):
    window, groups, x_dims, w_dims = convolution_shapes(op)
    x, w = full_range(x_dims, op.dtype), byte_weights(w_dims, pick(*BYTES))
    op.node(
        x,
        w,
        maybe(zero_point([], x.dtype)),
        maybe(zero_point([], w.dtype)),
        group=groups,
        **window.attributes(),
    )


@operators("QLinearConv", weight=4)
def conv_quantized(op):
    window, groups, x_dims, w_dims = convolution_shapes(op)
    x, w, filters = (
        full_range(x_dims, op.dtype),
        byte_weights(w_dims, pick(op.dtype, np.int8)),
        pick([], w_dims[:1]),
    )
    x_parameters = power_of_two([], -5, -4), zero_point([], x.dtype)
    w_parameters = power_of_two(filters, -7, -5), np.full(filters, zero_point([], w.dtype))
    y_parameters = power_of_two([], -2, 0), zero_point([], x.dtype)
    bias = maybe(integers(w_dims[:1], -5000, 5000, np.int32))
    op.node(x, *x_parameters, w, *w_parameters, *y_parameters, bias, group=groups, **window.attributes())


@operators("ConvTranspose", SUM, weight=5)
def conv_transpose(op):
    large = chance(0.1)
    window, (groups, inputs, outputs) = Window(large=large and chance(0.4)), channels(large)
    x = values([between(1, 2), groups * inputs, *(max(n - 1, 2) for n in window.image)], op.dtype)
    w = weights([groups * inputs, outputs, *window.kernel], op.dtype)
    extra = maybe([between(0, stride - 1) for stride in window.strides or [1] * window.rank])
    if window.pads:
        window.pads = [amount // 2 for amount in window.pads]
    op.spare_reference(x.size * outputs * math.prod(window.kernel) / 4)
    bias = maybe(values([groups * outputs], op.dtype))
    op.node(x, w, bias, group=groups, output_padding=extra, **window.attributes())


@operators("DeformConv", SUM)
def deform_conv(op):
    window, (groups, inputs, outputs), batch = Window(2), channels(False), between(1, 2)
    offset_groups, taps = pick(1, groups), math.prod(window.kernel)
    x = values([batch, groups * inputs, *window.image], op.dtype)
    w = weights([groups * outputs, inputs, *window.kernel], op.dtype)
    offsets = normal([batch, offset_groups * taps * 2, *window.positions()], 1, op.dtype)
    mask = maybe(uniform([batch, offset_groups * taps, *window.positions()], 0, 1, op.dtype))
    op.spare_reference(batch * w.size * math.prod(window.positions()) * 10)
    bias = maybe(values([len(w)], op.dtype))
    op.node(x, w, offsets, bias, mask, group=groups, offset_group=offset_groups, **window.attributes())


@operators("MaxPool", weight=5)
@operators("AveragePool LpPool", SUM, weight=4)
def pool(op):
    large = chance(0.1)
    window = Window(dilates=op.has("dilations"), large=large)
    x = values([between(1, 2), pick(*AWKWARD[:10]) if large else between(1, 3), *window.image], op.dtype)
    outputs = pick(1, 2) if op.name == "MaxPool" and op.opset >= 8 else 1
    op.spare_reference(x.size * math.prod(window.kernel) / 4)
    ceil_mode = None if window.auto_pad else maybe(0, 1, 1)
    options = {"count_include_pad": flag(), "p": maybe(1, 2, 3), "storage_order": maybe(0, 1)}
    op.node(x, outputs=outputs, ceil_mode=ceil_mode, **options, **window.attributes())


@operators("GlobalAveragePool GlobalLpPool GlobalMaxPool", SUM)
def global_pool(op):
    op.node(values(shape(3, 5, empty=False), op.dtype), p=maybe(1, 2, 3))


@operators("Col2Im", SUM)
def columns_to_image(op):
    window = Window(pick(2, 3))
    dtype = op.dtype = op.dtype if op.dtype in FLOATS else F32
    x = values(
        [between(1, 2), between(1, 3) * math.prod(window.kernel), math.prod(window.positions())], dtype
    )
    op.spare_reference(x.size)
    op.node(x, window.image, window.kernel, **window.attributes())


@operators("MaxUnpool")
def unpool(op):
    dims, side = shape(4, 4, empty=False, limit=60), between(1, 3)
    places = np.argsort(uniform([math.prod(dims) * side**2], 0, 1))[: math.prod(dims)]
    op.spare_reference(len(places))
    op.node(values(dims, op.dtype), places.reshape(dims), kernel_shape=[side] * 2, strides=[side] * 2)


def resize_options(op, mode):
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    return {
        "coordinate_transformation_mode": maybe(*transforms, *["half_pixel_symmetric"] * (op.opset >= 19)),
        "nearest_mode": maybe("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": maybe(-0.5),
        "exclude_outside": flag() if mode == "cubic" else None,
        "antialias": maybe(0, 1) if mode != "nearest" else None,
        "extrapolation_value": maybe(7.0),
    }


@operators("Resize", SUM, weight=10, since=11)
def resize(op):
    mode, large = pick("nearest", "linear", "cubic"), chance(0.08)
    if op.dtype not in FLOATS and (mode != "nearest" or op.dtype.kind not in "iu"):
        op.dtype = F32  # the text does not say how to round
    lead = pick([], [1, 1], [1, 2]) if not large else [between(1, 2), between(3, 17)]
    dims = lead + [between(1, 40 if large else 6) for _ in range(2)]
    options = resize_options(op, mode)
    axes = maybe(some_of([len(dims) - 2, len(dims) - 1])) if op.has("axes") else None
    kept, resized = ([], [dims[axis] for axis in axes]) if axes else (lead, dims[-2:])
    if chance(0.5):
        factors = [pick(1, 1.5, 2, 2, 3, 1.25, *[0.5, 0.75] * (n > 1)) for n in resized]
        options["scales"] = np.array([1] * len(kept) + factors, F32)
    else:
        options["sizes"] = kept + [between(1, 2 * n + 1) for n in resized]
        options["keep_aspect_ratio_policy"] = maybe("not_larger", "not_smaller") if axes else None
    if options["coordinate_transformation_mode"] == "tf_crop_and_resize":
        starts, ends = ([pick(*ends) for _ in resized] for ends in ((0, 0.25, -0.3), (1, 0.75, 1.3)))
        options["roi"] = np.array([0] * len(kept) + starts + [1] * len(kept) + ends, F32)
    if op.opset < 13:
        options = {"roi": np.zeros(0, F32), "scales": np.zeros(0, F32)} | options
    op.spare_reference(math.prod(dims) * 2)
    op.node(values(dims, op.dtype), mode=mode, axes=axes, **options)


@operators("Upsample", SUM)
def upsample(op):
    scales = [1.0, 1.0, pick(1.0, 2.0, 3.0), pick(1.0, 2.0, 4.0)]
    op.dtype = F32
    x = values(shape(4, 4, empty=False, limit=300))
    op.node(x, scales=np.array(scales, F32) if op.opset >= 9 else scales, mode=maybe("nearest", "linear"))


@operators("GridSample", SUM, weight=3)
def grid_sample(op):
    rank, batch = pick(2, 2, 3) if op.opset >= 20 else 2, between(1, 2)
    op.dtype = op.dtype if op.dtype in FLOATS else F32
    modes = ["nearest", "linear", "cubic"] if op.opset >= 20 else ["nearest", "bilinear", "bicubic"]
    x = values([batch, between(1, 3), *(between(2, 7) for _ in range(rank))], op.dtype)
    grid = uniform([batch, *(between(1, 4) for _ in range(rank)), rank], -1.6, 1.6, op.dtype)
    op.spare_reference(grid.size * x.shape[1] * 4)
    padding = maybe("zeros", "border", "reflection")
    op.node(x, grid, mode=maybe(*modes[: 5 - rank]), padding_mode=padding, align_corners=flag())


@operators("AffineGrid", SUM)
def affine_grid(op):
    rank, batch = pick(2, 3), between(1, 3)
    sizes = [batch, 1, *(between(2, 6) for _ in range(rank))]
    op.node(values([batch, rank, rank + 1], op.dtype), sizes, align_corners=flag())


@operators("RoiAlign", SUM, weight=2)
def roi_align(op):
    x, count = values([between(1, 2), between(1, 3), between(3, 9), between(3, 9)], op.dtype), between(1, 3)
    corners = uniform([count, 2], 0, 4)
    boxes = np.hstack([corners, corners + uniform([count, 2], 0.2, 5)]).astype(op.dtype)
    height, width = between(1, 3), between(1, 3)
    op.spare_reference(count * height * width * x.shape[1] * 12)
    options = {"mode": maybe("avg", "max"), "sampling_ratio": maybe(1, 2), "spatial_scale": maybe(0.5)}
    options["coordinate_transformation_mode"] = maybe("half_pixel", "output_half_pixel")
    op.node(x, boxes, integers([count], 0, len(x) - 1), output_height=height, output_width=width, **options)


@operators("NonMaxSuppression")
def suppression(op):
    batch, count = between(1, 2), between(1, 20)
    boxes, scores = uniform([batch, count, 4], 0.1, 2), uniform([batch, between(1, 3), count], 0, 1)
    op.spare_reference(scores.size * count)
    thresholds = uniform([1], 0, 0.8), maybe(uniform([1], 0, 0.8))
    op.node(boxes, scores, [between(0, 8)], *thresholds, center_point_box=flag())
