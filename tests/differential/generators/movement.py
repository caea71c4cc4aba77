"""Operators that move, choose or make elements and compute nothing."""

import math

import numpy as np
from onnx import helper, numpy_helper

from differential.case import operators
from differential.draw import (
    FLOATS,
    between,
    broadcastable,
    chance,
    flag,
    integers,
    maybe,
    pick,
    replaced,
    shape,
    shuffled,
    size,
    some_of,
    values,
)

INT64 = np.iinfo(np.int64)


@operators("Transpose", weight=4)
def transpose(op):
    dims = shape(0, 6)
    op.node(values(dims, op.dtype), perm=shuffled(range(len(dims))) if dims and chance(0.9) else None)


@operators("Reshape", weight=2)
def reshape(op):
    dims = shape()
    target = shuffled(dims + [1] * between(0, 1))
    if len(target) > 1 and chance(0.5):
        target[:2] = [target[0] * target[1]]
    if 0 in dims:
        return op.node(values(dims, op.dtype), target if op.has("allowzero") else dims, allowzero=1)
    target = [0 if dims[i : i + 1] == [d] and chance(0.5) else d for i, d in enumerate(target)]
    if target and chance(0.5):
        target[between(0, len(target) - 1)] = -1
    op.node(values(dims, op.dtype), target)


@operators("Flatten")
def flatten(op):
    dims = shape(1)
    op.node(values(dims, op.dtype), axis=pick(None, len(dims), op.axis(len(dims)), op.axis(len(dims))))


@operators("Squeeze Unsqueeze")
def unit_axes(op):
    dims = shape(1)
    axes = op.axes(len(dims))
    units = {axis % len(dims) for axis in axes}
    if op.name == "Unsqueeze":
        op.node(values([d for i, d in enumerate(dims) if i not in units], op.dtype), axes=axes)
    else:
        op.node(values([1 if i in units else d for i, d in enumerate(dims)], op.dtype), axes=maybe(axes))


@operators("Shape Size NonZero Dropout")
def of_any_tensor(op):
    op.node(values(shape(), op.dtype), start=maybe(between(-6, 6)), end=maybe(between(-6, 6)))


@operators("Concat", weight=3)
def concat(op):
    dims = shape(1, limit=500)
    axis = op.axis(len(dims))
    parts = [replaced(dims, axis, pick(dims[axis], between(0, 4))) for _ in range(between(1, 5))]
    op.node(*(values(part, op.dtype) for part in parts), axis=axis)


@operators("Split", weight=3)
def split(op):
    dims, count = shape(1, limit=500), between(1, 4)
    axis = op.axis(len(dims))
    if chance(0.6):
        sizes = [between(0, dims[axis]) for _ in range(count)]
        return op.node(
            values(replaced(dims, axis, sum(sizes)), op.dtype), split=sizes, axis=axis, outputs=count
        )
    part = max(dims[axis], 1)
    shortfall = between(0, min(part, count) - 1) if op.has("num_outputs") else 0
    x = values(replaced(dims, axis, part * count - shortfall), op.dtype)
    op.node(x, axis=axis, num_outputs=count, outputs=count)


@operators("Slice", weight=5)
def slices(op):
    dims = shape(1)
    axes = op.axes(len(dims)) if chance(0.7) else None
    lengths = [dims[axis] for axis in axes] if axes else dims
    steps = maybe([pick(1, 1, 2, 3, -1, -1, -2, 50) for _ in lengths]) if op.has("steps") else None
    starts, ends = [], []
    for n, step in zip(lengths, steps or [1] * len(lengths), strict=True):
        bounds = [pick(0, -n - 2, INT64.min, between(-n, n)), pick(n, n + 2, INT64.max, between(-n, n))]
        start, end = bounds[:: 1 if (step > 0) == chance(0.95) else -1]
        starts.append(start)
        ends.append(end)
    op.node(values(dims, op.dtype), starts=starts, ends=ends, axes=axes, steps=steps)


@operators("Pad", weight=5)
def pad(op):
    mode = pick(None, "constant", "edge", "reflect", "wrap" if op.opset >= 19 else None)
    fills = mode in (None, "constant")
    dims = shape(1, 4, empty=fills, limit=400)
    axes = maybe(op.axes(len(dims))) if op.has("axes") else None
    lengths = [dims[axis] for axis in axes] if axes else dims
    crops = chance(0.2)
    pads = [between(-min(max(n - 1, 0) // 2, 2) * crops, 3) for n in lengths * 2]
    if mode == "reflect" and chance(0.9):
        pads = [min(amount, n - 1) for amount, n in zip(pads, lengths * 2, strict=True)]
    filler = maybe(values([], op.dtype))
    op.node(values(dims, op.dtype), pads=pads, mode=mode, value=maybe(1.5), constant_value=filler, axes=axes)


@operators("CenterCropPad")
def center_crop(op):
    dims = shape(1, 4, empty=False)
    axes = maybe(op.axes(len(dims)))
    op.node(values(dims, op.dtype), [between(1, 8) for _ in axes or dims], axes=axes)


@operators("Expand", weight=2)
def expand(op):
    dims = shape()
    op.node(values(broadcastable(dims), op.dtype), broadcastable(dims))


@operators("Tile", weight=2)
def tile(op):
    dims = shape(1, 4, limit=200)
    op.node(values(dims, op.dtype), [pick(0, *[1, 1, 2, 3] * 5) for _ in dims])


@operators("DepthToSpace SpaceToDepth")
def blocks(op):
    (n, c, h, w), side = shape(4, 4, limit=200), between(1, 3)
    dims = [n, c * side**2, h, w] if op.name == "DepthToSpace" else [n, c, h * side, w * side]
    op.node(values(dims, op.dtype), blocksize=side, mode=maybe("DCR", "CRD"))


@operators("Trilu")
def triangle(op):
    op.node(values(shape(2, 4), op.dtype), maybe(np.array(between(-6, 6))), upper=flag())


@operators("ReverseSequence")
def reverse_sequence(op):
    dims, time = shape(2, 4, empty=False), between(0, 1)
    op.node(
        values(dims, op.dtype), integers([dims[1 - time]], 0, dims[time]), time_axis=time, batch_axis=1 - time
    )


@operators("EyeLike")
def eye(op):
    dtype = maybe(helper.np_dtype_to_tensor_dtype(op.type_of(0)))
    op.node(values(shape(2, 2), op.dtype), k=maybe(between(-5, 5)), dtype=dtype)


@operators("ConstantOfShape")
def constant_of_shape(op):
    value = values([1], pick(*"efdbilH?"))
    op.node(shape(), value=maybe(numpy_helper.from_array(value)))


@operators("Range")
def arithmetic_range(op):
    unit = 0.25 if op.dtype in FLOATS else 1
    numbers = between(-20, 20), between(-40, 40), pick(1, 1, 2, 3, 7, -1, -3)
    op.node(*(np.array(number * unit, op.dtype) for number in numbers))


def indices_into(op, length, dims, dtype=np.int64):
    return integers(dims, -length if op.opset >= 11 else 0, length - 1, dtype)


@operators("Gather", weight=4)
def gather(op):
    dims = shape(1, 4, empty=False, limit=400)
    axis = op.axis(len(dims))
    indices = indices_into(op, dims[axis], [between(0, 4) for _ in range(between(0, 3))], op.type_of(1))
    op.node(values(dims, op.dtype), indices, axis=axis)


@operators("GatherElements", weight=2)
def gather_elements(op):
    dims = shape(1, 4, empty=False, limit=400)
    axis = op.axis(len(dims))
    taken = replaced([pick(d, d, between(1, d)) for d in dims], axis, between(0, 9))
    op.node(values(dims, op.dtype), indices_into(op, dims[axis], taken, op.type_of(1)), axis=axis)


@operators("GatherND", weight=2)
def gather_nd(op):
    dims = shape(1, 4, empty=False, limit=400)
    batch = between(0, len(dims) - 1) if op.has("batch_dims") else 0
    lead = dims[:batch] + [between(1, 4) for _ in range(between(0, 2))]
    columns = [indices_into(op, n, lead) for n in dims[batch : between(batch + 1, len(dims))]]
    op.spare_reference(math.prod(lead))
    op.node(values(dims, op.dtype), np.stack(columns, -1), batch_dims=batch)


def scatter_reduction(op):
    """Sums of halves depend on where they are rounded, so the elements are whole numbers."""
    if op.opset < 16 or op.dtype.kind in "Ocb":
        return None
    return maybe("add", "mul", *(["min", "max"] if op.opset >= 18 else []))


def scattered(dims, dtype, reduction):
    return integers(dims, 0, 2, dtype) if reduction in ("add", "mul") else values(dims, dtype)


@operators("Scatter ScatterElements", weight=2)
def scatter_elements(op):
    """Without a reduction, a repeated index has no defined result."""
    dims, reduction = shape(1, 4, empty=False, limit=300), scatter_reduction(op)
    axis = op.axis(len(dims))
    length = dims[axis]
    given = replaced([pick(d, between(1, d)) for d in dims], axis, between(1, min(length, 6)))
    indices = indices_into(op, length, given)
    if not reduction:
        order = np.argsort(values(replaced(given, axis, length)), axis)
        indices = order.take(range(given[axis]), axis) - length * (indices < 0)
    op.spare_reference(indices.size)
    data, updates = (scattered(d, op.dtype, reduction) for d in (dims, given))
    op.node(data, indices.astype(op.type_of(1)), updates, axis=axis, reduction=reduction)


@operators("ScatterND", weight=3)
def scatter_nd(op):
    dims, reduction = shape(1, 4, empty=False, limit=400), scatter_reduction(op)
    depth = between(1, len(dims))
    places = math.prod(dims[:depth])
    flat = integers([between(0, 6)], 0, places - 1) if reduction else np.array(some_of(range(places))[:20])
    indices = np.stack(np.unravel_index(flat, dims[:depth]), -1) - pick(0, np.array(dims[:depth]))
    data, updates = (scattered(d, op.dtype, reduction) for d in (dims, [len(flat), *dims[depth:]]))
    op.node(data, indices, updates, reduction=reduction)


@operators("TensorScatter")
def tensor_scatter(op):
    dims, mode = shape(2, 4, empty=False, limit=300), pick("linear", "circular")
    axis = between(1, len(dims) - 1)
    count = between(1, dims[axis])
    starts = integers([dims[0]], 0, dims[axis] - count if mode == "linear" else 2 * dims[axis])
    update = values(replaced(dims, axis, count), op.dtype)
    op.node(values(dims, op.dtype), update, maybe(starts), axis=op.spelled(axis, len(dims)), mode=mode)


@operators("Compress")
def compress(op):
    dims = shape(1, 4)
    axis = maybe(op.axis(len(dims)))
    length = math.prod(dims) if axis is None else dims[axis]
    op.node(values(dims, op.dtype), values([pick(length, between(0, length))], bool), axis=axis)


@operators("OneHot", weight=2)
def one_hot(op):
    dims, depth = shape(1, 3, limit=100), size()
    index_type, depth_type = pick((np.int64, np.int64), (op.dtype, op.type_of(1)))
    signed = op.opset >= 11 and np.dtype(index_type).kind != "u"
    depth = min(depth, 100)
    indices = integers(dims, (-depth - 1) * signed, depth + 1, index_type)
    op.node(
        indices, np.array(depth, depth_type), values([2], op.type_of(2)), axis=maybe(op.axis(len(dims) + 1))
    )
