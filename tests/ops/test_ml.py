"""The operators of ai.onnx.ml other than trees."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.models import (
    OnnxdError,
    assert_same,
    check_model,
    check_node,
    make_model,
    random,
    run_command,
    run_node,
    run_ort,
    run_reference,
)

ML = "ai.onnx.ml"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
WORDS = np.array([["b", "zz", ""], ["a", "é", "b"]], object)


def floats(count):
    return random(count).tolist()


def check_all(x, cases, ml_opset=3, **options):
    """One model with a node on `x` for each (operator, attributes)."""
    nodes = [
        helper.make_node(
            op, ["x"], [f"y{i}", f"z{i}"][: 2 if "Classifier" in op else 1], domain=ML, **attributes
        )
        for i, (op, attributes) in enumerate(cases)
    ]
    outputs = [name for node in nodes for name in node.output]
    check_model(make_model(nodes, {"x": x}, outputs, ml_opset=ml_opset), {"x": x}, **options)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_scaling_and_normalizing(dtype):
    x = (random(700, 19) * 4).astype(dtype)
    x[3] = 0
    scalers = [("Scaler", {"offset": floats(n), "scale": floats(n)}) for n in (1, 19)]
    check_all(x, scalers + [("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_imputing_and_binarizing(dtype):
    x = np.array([[1, 2, 0], [2, 2, -3]], dtype)
    kind, number = ("float", float) if x.dtype.kind == "f" else ("int64", int)
    imputer = {f"imputed_value_{kind}s": list(map(number, (7, 8, 9))), f"replaced_value_{kind}": number(2)}
    assert_same(run_node("Imputer", [x], domain=ML, **imputer), [np.array([[1, 8, 0], [7, 8, -3]], dtype)])
    assert_same(run_node("Binarizer", [x], domain=ML, threshold=1.0), [(x > 1).astype(dtype)])


@pytest.mark.parametrize("flags", [[], ["--gemm", "openblas"]])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_linear_classifiers(flags, dtype):
    cases = [
        (
            "LinearClassifier",
            {
                "coefficients": floats(9 * n),
                "intercepts": floats(n),
                "post_transform": transform,
                "classlabels_ints": list(range(3, 3 + max(n, 2))),
            },
        )
        for n in (1, 2, 21)
        for transform in TRANSFORMS
    ]
    check_all((random(900, 9) * 2).astype(dtype), cases, flags=flags)


@pytest.mark.parametrize("shape", [(9,), (1, 9), (40, 9)])
def test_regressors(shape):
    support = {"n_supports": 70, "support_vectors": floats(630), "coefficients": floats(70), "rho": [0.5]}
    cases = [("LinearRegressor", {"coefficients": floats(9 * n), "targets": n}) for n in (1, 7)]
    cases += [("SVMRegressor", {"coefficients": floats(9), "rho": [0.5], "kernel_params": [0.0] * 3})]
    cases += [
        (
            "SVMRegressor",
            support | {"kernel_type": kernel, "kernel_params": [0.1, 0.3, degree], "one_class": one},
        )
        for kernel, degree in [("LINEAR", 0.0), ("POLY", 2.0), ("POLY", 4.0), ("RBF", 0.0), ("SIGMOID", 0.0)]
        for one in (0, 1)
    ]
    check_all(random(*shape), cases, atol=1e-4)


@pytest.mark.parametrize("counts", [[3, 4], [30, 1, 25, 19]])
def test_svm_classifiers(counts):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    common = {
        "classlabels_strings": list("wxyz")[:classes],
        "kernel_params": [0.2, 0.0, 0.0],
        "rho": floats(pairs),
    }
    support = common | {
        "vectors_per_class": counts,
        "support_vectors": floats(vectors * 5),
        "kernel_type": "RBF",
        "coefficients": floats(vectors * (classes - 1)),
    }
    cases = [support | {"post_transform": transform} for transform in TRANSFORMS]
    cases.append(support | {"prob_a": floats(pairs), "prob_b": floats(pairs)})
    if classes > 2:
        cases.append(common | {"coefficients": floats(5 * classes)})
    check_all(random(50, 5), [("SVMClassifier", case) for case in cases])


def test_string_lookups():
    mapper = {"cats_strings": ["a", "b", "é"], "cats_int64s": [4, -9, 2**40]}
    check_all(
        WORDS,
        [
            ("CategoryMapper", mapper),
            ("OneHotEncoder", {"cats_strings": ["b", "", "a"]}),
            ("LabelEncoder", {"keys_strings": ["b", ""], "values_floats": [1.5, 2.5]}),
        ],
    )
    check_all(np.array([2**40, 5, -9]), [("CategoryMapper", mapper | {"default_string": "?"})])


@pytest.mark.parametrize("x", [WORDS, np.array([-1, 0, 1, 2])])
def test_first_label_encoder_goes_either_way(x):
    check_node("LabelEncoder", [x], domain=ML, ml_opset=1, classes_strings=["a", "b"])


def test_label_encoder_matches_nan_and_either_zero():
    x = np.array([-np.nan, -0.0, 2, 3], np.float32)
    attributes = {"keys_floats": [np.nan, 0.0, 2.0, 2.0], "values_int64s": [1, 2, 3, 4]}
    assert_same(run_node("LabelEncoder", [x], domain=ML, ml_opset=4, **attributes), [[1, 2, 4, -1]])


@pytest.mark.parametrize("keys", ["i2", "i4", "f8"])
def test_label_encoder_with_tensors(keys):
    def tensor(values, dtype):
        return numpy_helper.from_array(np.array(values, dtype))

    cases = [
        (
            "LabelEncoder",
            {
                "keys_tensor": tensor([3, -1], keys),
                "values_tensor": tensor([7, 8], values),
                "default_tensor": tensor([9], values),
            },
        )
        for values in ("i2", "i4", "f8")
    ]
    check_all(np.array([-1, 0, 3], keys), cases, ml_opset=4, oracle=run_reference)


def test_one_hot_cuts_floats_to_integers():
    actual = run_node(
        "OneHotEncoder", [np.array([2.7, -0.5, np.nan, 1e30], "f4")], domain=ML, cats_int64s=[0, 2]
    )
    assert_same(actual, [np.array([[0, 1], [1, 0], [0, 0], [0, 0]], "f4")])


@pytest.mark.parametrize("x", [WORDS, random(3), random(2, 4, 3, dtype="f8")])
def test_array_feature_extractor(x):
    check_node("ArrayFeatureExtractor", [x, np.array([[2], [0], [2], [1]])], domain=ML)


def test_feature_vectorizer_cuts_and_pads():
    inputs = [random(4, 3, dtype="f8"), random(4, 1, dtype="f8"), random(4, 2, 2, dtype="f8")]
    check_node("FeatureVectorizer", inputs, domain=ML, inputdimensions=[2, 3, 4])


def run_on_map(folder, op, entries, key_type, value_type, **attributes):
    """onnxd's output and ONNX Runtime's."""
    map_type = helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(value_type, []))
    model = make_model([helper.make_node(op, ["x"], ["y"], domain=ML, **attributes)], {}, ["y"])
    model.graph.input.append(helper.make_value_info("x", map_type))
    onnx.save(model, folder / "model.onnx")
    dtype = helper.tensor_dtype_to_np_dtype(value_type)
    values = numpy_helper.from_list([np.array(value, dtype) for value in entries.values()])
    keys = [key.encode() if isinstance(key, str) else key for key in entries]
    (folder / "input_0.pb").write_bytes(helper.make_map("x", key_type, keys, values).SerializeToString())
    run_command("run", folder / "model.onnx", "--inputs", folder, "--outputs", folder)
    return numpy_helper.to_array(onnx.load_tensor(folder / "output_0.pb")), run_ort(model, {"x": entries})[0]


def test_dict_vectorizer(tmp_path):
    entries = {"c": 8.0, "unknown": 1.0, "a": 4.0}
    types = TensorProto.STRING, TensorProto.FLOAT
    assert_same(*run_on_map(tmp_path, "DictVectorizer", entries, *types, string_vocabulary=list("acbz")))


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("target", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
def test_cast_map(tmp_path, form, target):
    types = TensorProto.INT64, TensorProto.FLOAT
    assert_same(
        *run_on_map(tmp_path, "CastMap", {3: -2.5, 0: 7.25}, *types, cast_to=target, map_form=form, max_map=5)
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ArrayFeatureExtractor", [random(2, 3), np.array([3])], {}, "index 3"),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["b"], "zeros": 0}, "'zz' is not a known category"),
        ("LabelEncoder", [WORDS], {"keys_int64s": [1], "values_int64s": [1]}, "int64.*string"),
        ("LabelEncoder", [WORDS], {"keys_strings": ["a"], "values_int64s": [1, 2]}, "1 keys but 2 values"),
        ("Scaler", [random(2, 3)], {"offset": floats(2), "scale": floats(2)}, "3 features.*offset has 2"),
        ("LinearRegressor", [random(2, 3)], {"coefficients": floats(4)}, "3 features.*takes 4"),
        (
            "SVMRegressor",
            [random(2, 3)],
            {"n_supports": 2, "support_vectors": floats(6), "rho": [0.0], "coefficients": [1.0]},
            "coefficients has 1",
        ),
        (
            "FeatureVectorizer",
            [random(2, 3), random(3, 3)],
            {"inputdimensions": [3, 3]},
            "input 1 has 3 rows",
        ),
        ("ZipMap", [random(2, 3)], {"classlabels_int64s": [1, 2]}, "3 features.*takes 2"),
    ],
)
def test_mismatches_are_named(op, inputs, attributes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node(op, inputs, domain=ML, **attributes)
