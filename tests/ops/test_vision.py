import itertools

import numpy as np
import pytest
from support.arrays import SIZED_TYPES, filled, ints
from support.models import RNG, OnnxdError, random, run_node, run_reference
from support.oracle_cases import OracleCases

CLOSE = {"rtol": 1e-4, "atol": 5e-5}
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
IMAGE = random(1, 1, 4, 4)


def floats(*values):
    return np.array(values, np.float32)


def test_resize_modes():
    cases = OracleCases()
    filters = [{"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
    for mode, antialias, exclude in itertools.product(("linear", "cubic"), (0, 1), (0, 1)):
        filters.append({"mode": mode, "antialias": antialias, "exclude_outside": exclude})
    targets = [[floats(1, 1, 2.25, 0.375)], [None, ints(1, 3, 2, 24)], [None, ints(2, 2, 1, 12)]]
    for transform, attributes, target in itertools.product(TRANSFORMS, filters, targets):
        inputs = [random(1, 2, 8, 12), None, *target]
        cases.add_from(
            "Resize", inputs, oracle=run_reference, coordinate_transformation_mode=transform, **attributes
        )
    cases.check(**CLOSE)


def test_resize_shapes_and_types():
    cases = OracleCases()
    for mode in ("nearest", "linear", "cubic"):
        cases.add_from("Resize", [random(2, 8, 50, 60), None, floats(1, 1, 2, 3)], mode=mode)
        cases.add_from("Resize", [random(1, 1, 10, 10), None, floats(1, 1, 0.7, 1)], mode=mode)
        crop = {
            "coordinate_transformation_mode": "tf_crop_and_resize",
            "extrapolation_value": 7.0,
            "axes": [2, 1],
        }
        inputs = [random(2, 5, 6, 3, dtype=np.float64), floats(-0.3, 0.1, 0.8, 1.4), None, ints(9, 5)]
        cases.add_from("Resize", inputs, oracle=run_reference, mode=mode, **crop)
    for dtype in SIZED_TYPES:
        x = filled(3, 4, dtype=dtype)
        cases.add("Resize", [x, None, floats(2, 3)], x.repeat(2, 0).repeat(3, 1))
        cases.add("Resize", [x, None, floats(1, 1)], x)
    for dtype in (np.uint8, np.int8, np.int64):
        x = np.array([0, 0, 127, 127, 0, 126], dtype)
        cases.add_from("Resize", [x, None, None, ints(17)], oracle=run_reference, mode="cubic")
    x = random(5)
    (y,) = cases.answer("Resize", [x, None, None, ints(8)], oracle=run_reference, mode="linear")
    cases.add(
        "Resize", [x * np.complex64(1 + 2j), None, None, ints(8)], y * np.complex64(1 + 2j), mode="linear"
    )
    cases.add("Resize", [random(0, 3), None, floats(1, 2)], random(0, 6), mode="linear")
    cases.check(**CLOSE)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(mode):
    x, scales = random(1, 2, 5, 10), floats(1, 1, 1.5, 2)
    by_opset = {opset: OracleCases(opset) for opset in (1, 7, 9, 10)}
    (y,) = by_opset[9].answer("Upsample", [x, scales], mode=mode)
    first_name = mode.replace("linear", "bilinear")
    by_opset[1].add("Upsample", [x], y, mode=first_name, height_scale=1.5, width_scale=2.0)
    by_opset[7].add("Upsample", [x], y, mode=mode, scales=scales.tolist())
    by_opset[9].add("Upsample", [x, scales], y, mode=mode)
    by_opset[10].add_from("Resize", [x, floats(1, 1, 1.7, 0.6)], mode=mode)
    for cases in by_opset.values():
        cases.check(**CLOSE)


def test_grid_sample():
    cases = OracleCases()
    modes = itertools.product(("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1))
    for mode, padding, align in modes:
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
        cases.add_from("GridSample", [random(2, 3, 5, 7), random(2, 13, 11, 2) * 1.5], **attributes)
        if mode != "cubic":
            inputs = [random(1, 2, 3, 2, 4), random(1, 2, 3, 4, 3)]
            cases.add_from("GridSample", inputs, dtype=np.float64, **attributes)
    grid = floats(-1, 0.3, 5, np.nan, np.inf, -1e30).reshape(1, 6, 1)
    words = np.array([[["a", "b"]]], object)
    cases.add("GridSample", [words, grid], np.array([[["a", "b", "", "", "", ""]]], object), mode="nearest")
    cases.add(
        "GridSample", [np.uint8([[[10, 21]]]), grid], np.uint8([[[10, 17, 0, 0, 0, 0]]]), align_corners=1
    )
    cases.check(**CLOSE)


def test_cropping_the_whole_image_lands_on_its_pixels():
    cases, crop = OracleCases(), {"coordinate_transformation_mode": "tf_crop_and_resize"}
    for length, resized in [(50, 99), (25, 37), (23, 12)]:
        x, products = np.arange(length), np.arange(resized) * (length - 1)
        inputs = [x, floats(0, 1), None, ints(resized)]
        cases.add("Resize", inputs, products // (resized - 1), nearest_mode="floor", **crop)
        cases.add("Resize", inputs, -(-products // (resized - 1)), nearest_mode="ceil", **crop)
    cases.check()


def test_regions():
    cases = OracleCases(opset=21)  # ONNX Runtime has no later MaxRoiPool
    x = random(2, 37, 12, 15)
    corners = RNG.uniform(-6, 20, (9, 2))
    boxes = np.hstack([corners, corners + RNG.uniform(0, 25, (9, 2))]).astype(np.float32)
    images = RNG.integers(0, 2, 9)
    for mode, transform, ratio in itertools.product(
        ("avg", "max"), ("half_pixel", "output_half_pixel"), (0, 2)
    ):
        attributes = {"mode": mode, "coordinate_transformation_mode": transform, "sampling_ratio": ratio}
        attributes |= {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
        cases.add_from(
            "RoiAlign", [x, boxes, images], dtype=np.float64 if ratio else np.float32, **attributes
        )
    rois = np.hstack([images[:, None].astype(np.float32), boxes])
    cases.add_from("MaxRoiPool", [x, rois], pooled_shape=[3, 2], spatial_scale=0.5)
    cases.check(**CLOSE)


def test_non_max_suppression():
    cases = OracleCases()
    boxes, scores = RNG.uniform(0, 9, (2, 300, 4)).astype(np.float32), filled(2, 3, 300) / 120
    for centred, limit in itertools.product((0, 1), (7, 2**62)):
        inputs = [boxes, scores, ints(limit), floats(0.3), floats(0.5)]
        cases.add_from("NonMaxSuppression", inputs, center_point_box=centred)
    cases.add_from("NonMaxSuppression", [boxes, scores])
    cases.add_from("NonMaxSuppression", [boxes, scores - 1, ints(5)])
    cases.check()


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Resize", [IMAGE, None, floats(1, 1, np.nan, 1)], "scales holds nan"),
        ("Resize", [IMAGE, None, floats(1, 1, 1e30, 1)], "4e.30 is too large"),
        ("Resize", [IMAGE, None, None, ints(1, 1, -2, 4)], "resized to -2"),
        ("Resize", [IMAGE, None, floats(2, 2)], "2 values for 4 axes"),
        ("Resize", [IMAGE], "exactly one"),
        ("GridSample", [IMAGE, random(1, 2, 2, 3)], r"not \[1, 2, 2, 3\]"),
        ("AffineGrid", [random(1, 2, 3), ints(2, 1, 4, 4)], r"calls for \[2, 2, 3\]"),
        ("RoiAlign", [IMAGE, floats([0, 0, 1, 1]), ints(1)], "batch index 1"),
        ("NonMaxSuppression", [random(1, 3, 4), random(1, 1, 2)], "need the shapes"),
    ],
)
def test_bad_values_are_named(op, inputs, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs)
