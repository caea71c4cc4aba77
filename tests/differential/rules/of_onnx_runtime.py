"""Where ONNX Runtime departs from the text."""

import numpy as np

from differential.draw import F64, HALVES
from differential.judges import ORT
from differential.rules.dispute import rule
from differential.text import resize


@rule(ORT, "Attention DFT Gelu GroupNormalization Shrink")
def float_inside_double(d):
    """Constants or steps of a double operator are rounded to float; the answers agree as floats."""
    return d.x.dtype == F64 and d.same_as_floats()


@rule(ORT, "MatMulInteger QLinearMatMul ConvInteger QLinearConv dynamic_quantization")
def saturated_byte_products(d):
    """Without VNNI, pairs of unsigned by signed products saturate at 16 bits."""
    arrays = [x for x in (d.case.feeds | d.case.constants).values() if x.ndim >= 2]
    signed = [x for x in arrays if x.dtype == np.int8]
    unsigned = d.case.title == "dynamic_quantization" or any(x.dtype == np.uint8 for x in arrays)
    return unsigned and any(abs(x.astype(int)).max() > 64 for x in signed)


@rule(ORT, "MaxPool AveragePool LpPool")
def same_padding_ignores_dilation(d):
    """SAME padding is sized for the kernel without its dilation."""
    return d.pads_to_same() and d.geometry()[1].max() > 1


@rule(ORT, "MaxPool AveragePool LpPool Conv ConvInteger QLinearConv ConvTranspose")
def negative_same_padding(d):
    """Negative SAME padding crops the input, or leaves ConvTranspose short of input x stride."""
    return d.same_padding_is_negative()


@rule(ORT, "Col2Im")
def dilated_volumes(d):
    """Columns of a dilated three-dimensional block land in the wrong places."""
    return len(d.get("block_shape")) == 3 and max(d.get("dilations", [1])) > 1


@rule(ORT, "Gather")
def gathered_rows_of_strings(d):
    """Only the first string of each gathered block is copied."""
    return d.x.dtype == object and d.only_where(d.their_y == "")


@rule(ORT, "NonZero")
def nonzero_of_scalar(d):
    """The result has one row, where the text asks for one for each axis."""
    return d.x.ndim == 0 and d.their_y.shape == (1, d.y.shape[1])


@rule(ORT, "Sign")
def sign_of_half_nan(d):
    """The sign of a 16-bit NaN is 0, unlike that of a float NaN."""
    return d.x.dtype in HALVES and d.only_where(np.isnan(d.x))


@rule(ORT, "Slice")
def backward_to_int_max(d):
    """An end of INT64_MAX with a negative step is taken as the start of the axis."""
    return ((d.get("steps", 1) < 0) & (np.array(d.get("ends")) == np.iinfo(np.int64).max)).any()


@rule(ORT, "Attention")
def lone_query_sees_all(d):
    """A single query after a cache is not masked by is_causal, even when there are several new keys."""
    return d.get("is_causal") and d.get("past_key") is not None and d.x.shape[-2] == 1 < d.get("K").shape[-2]


@rule(ORT, "Resize")
def rounded_coordinates(d):
    """A coordinate that lies on an edge is computed with rounding, and falls on the other side."""
    return d.only_at_resize_ties()


@rule(ORT, "Resize")
def same_length_is_copied(d):
    """An axis that keeps its length is copied, although its scale or its region moves the samples."""
    return any(
        axis.resized == axis.length and not resize.is_unchanged(axis)
        for axis in resize.axes_of(d.case.arguments)
    )


@rule(ORT, "narrow_cast")
def float8_overflow_saturates(d):
    """Without `saturate`, what rounds to just beyond the largest 8-bit float becomes that float."""
    return d.get("saturate") == 0 and d.only_where(~np.isfinite(d.y) & (abs(d.their_y) < abs(d.get("input"))))


@rule(ORT, "narrow_cast")
def float8_overflow_to_nan(d):
    """Without `saturate`, what rounds up to 65536 becomes NaN in E5M2, where the text says infinity."""
    size = abs(d.get("input").astype(F64))
    rounds_up = (size >= 61440) & (size < 65536)
    return d.get("to") == "FLOAT8E5M2" and d.only_where(rounds_up & np.isinf(d.y) & np.isnan(d.their_y))


@rule(ORT, "unusual_batch")
def mean_of_nothing(d):
    """The mean over no rows, which the text leaves undefined, is 0 and not NaN."""
    no_rows = not len(next(iter(d.case.feeds.values())))
    return no_rows and d.same_after(lambda theirs, own: np.where(np.isnan(own), own, theirs))


@rule(ORT, "Swish")
def coarse_sigmoid_tail(d):
    """Its sigmoid is off by up to 2e-7 however small it is, and a negative x multiplies that."""
    return d.only_where((d.x < 0) & (abs(d.y - d.their_y) <= 2e-7 * abs(d.x)))


@rule(ORT, "DFT")
def long_float_transform(d):
    """A long float transform whose length is no power of two is only good to 1e-3 of its largest value."""
    length = int(d.get("dft_length", d.x.shape[d.get("axis")]))
    if d.x.dtype == F64 or length < 128 or length.bit_count() == 1 or d.y.shape != d.their_y.shape:
        return False
    return abs(d.y - d.their_y).max() <= 1e-3 * abs(d.y).max()


@rule(ORT, "Clip")
def absent_half_bound(d):
    """From version 12 it stops float16 at 65504 without a bound. We clip as float, as its version 11 does."""
    return d.opset >= 12 and d.x.dtype in HALVES and d.only_where(np.isinf(d.y) & np.isfinite(d.their_y))


@rule(ORT, "Softplus")
def softplus_overflows(d):
    """On 16-bit floats exp(x) can overflow, although the result is about x."""
    return d.x.dtype in HALVES and d.only_where(np.isposinf(d.their_y) & (d.y == d.x))
