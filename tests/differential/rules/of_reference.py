"""Where the reference evaluator departs from the text."""

import numpy as np

from differential.draw import F64, FLOATS
from differential.judges import REFERENCE
from differential.rules.dispute import rule
from differential.text import resize


@rule(
    REFERENCE,
    """Attention DeformConv Erf Gelu GeGLU GridSample HardSwish LRN GroupNormalization LayerNormalization
    RMSNormalization Resize""",
)
def float_inside_double(d):
    """Constants or steps of a double operator are rounded to float; the answers agree as floats."""
    return d.x.dtype == F64 and d.same_as_floats()


@rule(REFERENCE, "ReduceSumSquare tree_regressor")
def promoted_type(d):
    """The result has NumPy's type and not the schema's; the values agree."""
    return d.same_after(lambda theirs, own: theirs.astype(own.dtype))


@rule(REFERENCE, "Erf")
def integer_erf(d):
    """Whether erf(4) and above truncate to 0 or to 1 depends on a precision that the text does not give."""
    return d.x.dtype not in FLOATS and d.only_where(abs(d.x) >= 4)


@rule(REFERENCE, "Softmax LogSoftmax Hardmax")
def newest_softmax(d):
    """Before opset 13 the input is flattened to a matrix at the axis, but the newer meaning is used."""
    return d.opset < 13 and d.get("axis", 1) % d.x.ndim != d.x.ndim - 1


@rule(REFERENCE, "BatchNormalization")
def trains_in_inference(d):
    """Version 9 with one output mixes in the batch's own statistics."""
    return d.opset < 14


@rule(REFERENCE, "Clip")
def absent_bound(d):
    """An absent bound lets infinity pass, where the text makes it the largest finite number."""
    return d.x.dtype in FLOATS and d.only_where(np.isinf(d.their_y) & np.isfinite(d.y))


@rule(REFERENCE, "Pad Trilu CenterCropPad")
def zero_for_a_string(d):
    """Strings are filled with the number 0 and not with empty strings."""
    return d.x.dtype == object and d.only_where(d.y == "")


@rule(REFERENCE, "RNN GRU LSTM")
def ignored_recurrent_options(d):
    """clip, input_forget, sequence_lens and the gates' activations are ignored."""
    return any(d.get(name) is not None for name in ("clip", "input_forget", "sequence_lens", "activations"))


@rule(REFERENCE, "RoiAlign")
def newest_roi_align(d):
    """Version 10 has no half-pixel shift, but the newer default is used."""
    return d.opset < 16


@rule(REFERENCE, "GridSample")
def cubic_border(d):
    """The point is clamped before a cubic blend. The text is silent; PyTorch clamps each tap."""
    return "cubic" in d.get("mode", "") and d.get("padding_mode") == "border"


@rule(REFERENCE, "MaxPool AveragePool LpPool")
def ceil_mode_shifts(d):
    """The extra room for ceil_mode is shared between both ends, which moves every window."""
    strides, _, reach = d.geometry()
    padding = np.reshape(d.get("pads", [0] * 2 * len(reach)), (2, -1)).sum(0)
    return d.get("ceil_mode") and (-(d.x.shape[2:] + padding - reach) % strides >= 2).any()


@rule(REFERENCE, "MaxPool")
def max_pool_of_unit_steps(d):
    """With strides and dilations of 1, indices leave out the channel and explicit padding is misplaced."""
    strides, dilations, _ = d.geometry()
    return strides.max() == dilations.max() == 1 and (len(d.own) == 2 or any(d.get("pads", [])))


@rule(REFERENCE, "MaxPool")
def max_pool_same_lower(d):
    """With steps above 1, SAME_LOWER rounds the size down and puts the odd padding at the end."""
    strides, dilations, _ = d.geometry()
    return d.get("auto_pad") == "SAME_LOWER" and max(*strides, *dilations) > 1


@rule(REFERENCE, "MaxPool ConvTranspose")
def negative_same_padding(d):
    """Negative SAME padding shifts the image, though padding may not be below 0."""
    return d.same_padding_is_negative()


@rule(REFERENCE, "ConvTranspose")
def grouped_transpose(d):
    """Every group gets the first group's bias, and its weights are sliced by the count of outputs."""
    return d.get("group") > 1


@rule(REFERENCE, "QLinearConv")
def ties_after_zero_point(d):
    """The zero point is added before rounding to even and not after, so an odd one turns ties around."""
    return (
        d.get("y_zero_point") % 2
        and d.y.shape == d.their_y.shape
        and abs(d.y.astype(int) - d.their_y).max() == 1
    )


@rule(REFERENCE, "QLinearConv")
def filter_scales_assume_images(d):
    """A scale for each filter is broadcast as if there were two spatial axes."""
    return d.x.ndim != 4 and d.get("w_scale").size > 1


@rule(REFERENCE, "loop")
def concatenated_turns(d):
    """A Loop's per-turn outputs are concatenated and not stacked; the elements agree."""
    return d.same_after(lambda theirs, own: theirs.reshape(own.shape) if theirs.size == own.size else theirs)


@rule(REFERENCE, "optional")
def optional_as_list(d):
    """An Optional is a list of one item, which OptionalHasElement and OptionalGetElement do not look into."""
    return d.y == (not d.get("empty")) and np.array_equal(np.ravel(d.theirs[1]), d.own[1].ravel())


@rule(REFERENCE, "tree_regressor tree_classifier")
def nan_is_not_unequal(d):
    """NaN takes the false branch of BRANCH_NEQ, although it is unequal to everything."""
    has_nan = np.isnan(next(iter(d.case.feeds.values()))).any(1)
    return d.same_after(lambda theirs, own: np.where(has_nan, own.T, theirs.T.astype(own.dtype)).T)


@rule(REFERENCE, "AveragePool")
def overhang_counts(d):
    """What lies beyond the padding counts in an average. The text is silent; PyTorch leaves it out."""
    last = np.zeros(d.y.shape, bool)
    for axis in range(2, d.y.ndim):
        last.swapaxes(0, axis)[-1] = True
    return d.get("ceil_mode") and d.get("count_include_pad") and d.only_where(last)


@rule(REFERENCE, "Resize")
def rounded_coordinates(d):
    """A coordinate that lies on an edge is computed with rounding, and falls on the other side."""
    return d.only_at_resize_ties()


@rule(REFERENCE, "Unsqueeze")
def unsorted_axes(d):
    """Version 1 inserts the axes one after another, though they are positions in the result."""
    return d.opset < 13 and list(d.get("axes")) != sorted(axis % d.y.ndim for axis in d.get("axes"))


@rule(REFERENCE, "Resize")
def taps_beside_a_pixel(d):
    """Where rounding puts a coordinate just past a pixel, the taps are one place off their weights."""
    on_pixel = resize.marked(
        d.case.arguments, d.y.shape, lambda x, axis: x == round(x) and not resize.is_unchanged(axis)
    )
    return d.get("mode") != "nearest" and d.only_where(on_pixel)
