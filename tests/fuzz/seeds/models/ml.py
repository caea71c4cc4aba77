"""One node of each operator of ai.onnx.ml."""

from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from fuzz.seeds.models import f32, indices, one, strings

ml = partial(one, domain="ai.onnx.ml")
X = f32(6, 3)


def floats(count):
    return f32(count).tolist()


def on_a_map(model, key):
    declared = model.graph.input[0].type
    declared.CopyFrom(helper.make_map_type_proto(key, helper.make_tensor_type_proto(1, None)))
    return model


def features():
    yield ml("ArrayFeatureExtractor", X, [2, 0])
    yield ml("Binarizer", X, threshold=1.0)
    yield ml("FeatureVectorizer", X, f32(6, 2), inputdimensions=[2, 4])
    yield ml("Imputer", X, imputed_value_floats=floats(3), replaced_value_float=0.5)
    yield ml("Imputer", indices(3, 6, 3), imputed_value_int64s=[7], replaced_value_int64=1)
    yield ml("Normalizer", X, norm="L2")
    yield ml("Scaler", X, offset=floats(3), scale=floats(3))
    yield ml("CategoryMapper", strings("a", "c"), cats_strings=["a", "b"], cats_int64s=[1, 2])
    yield ml("LabelEncoder", indices(3, 5), keys_int64s=[1, 2], values_strings=["a", "b"])
    tensor = numpy_helper.from_array
    yield ml("LabelEncoder", X, keys_tensor=tensor(f32(2)), values_tensor=tensor(indices(3, 2)))
    yield ml("LabelEncoder", strings("a", "c"), classes_strings=["a", "b"], opset=1)
    yield ml("OneHotEncoder", indices(3, 5), cats_int64s=[0, 2])
    yield ml("ZipMap", X, classlabels_strings=["a", "b", "c"])
    yield on_a_map(ml("DictVectorizer", f32(3), string_vocabulary=["b", "z"]), helper.TensorProto.STRING)
    yield on_a_map(ml("CastMap", f32(3), map_form="SPARSE", max_map=4), helper.TensorProto.INT64)


def linear():
    yield ml("LinearRegressor", X, coefficients=floats(15), intercepts=floats(5), targets=5)
    yield ml(
        "LinearClassifier", X, coefficients=floats(3), intercepts=[1.0], classlabels_ints=[0, 1], outputs=2
    )
    kernel = {"kernel_type": "RBF", "kernel_params": [0.5, 1.0, 2.0], "support_vectors": floats(12)}
    yield ml("SVMRegressor", X, coefficients=floats(4), rho=[1.0], n_supports=4, **kernel)
    classes = {"classlabels_ints": [4, 5, 6], "vectors_per_class": [1, 2, 1], "outputs": 2}
    pairs = {name: floats(3) for name in ("rho", "prob_a", "prob_b")}
    yield ml("SVMClassifier", X, coefficients=floats(8), **kernel, **classes, **pairs)


def trees():
    nodes = {
        "treeids": [0, 0, 0, 1],
        "nodeids": [0, 1, 2, 0],
        "featureids": [2, 0, 0, 0],
        "values": floats(4),
    }
    nodes |= {
        "truenodeids": [1, 0, 0, 0],
        "falsenodeids": [2, 0, 0, 0],
        "modes": ["BRANCH_LT"] + ["LEAF"] * 3,
    }
    votes = {"treeids": [0, 0, 1], "nodeids": [1, 2, 0], "ids": [0, 1, 1], "weights": floats(3)}

    def named(prefix, lists):
        return {f"{prefix}_{name}": values for name, values in lists.items()}

    shared = named("nodes", nodes) | {"base_values": floats(2), "opset": 3}
    yield ml("TreeEnsembleRegressor", X, n_targets=2, **named("target", votes), **shared)
    yield ml(
        "TreeEnsembleClassifier", X, classlabels_int64s=[0, 1], outputs=2, **named("class", votes), **shared
    )
    tensor = numpy_helper.from_array
    splits = {"featureids": [0, 2], "splits": tensor(f32(2)), "modes": tensor(np.uint8([0, 6]))}
    splits |= {"truenodeids": [1, 0], "trueleafs": [0, 1], "falsenodeids": [1, 2], "falseleafs": [1, 1]}
    leaves = {"leaf_targetids": [0, 1, 0], "leaf_weights": tensor(f32(3)), "tree_roots": [0], "n_targets": 2}
    members = tensor(np.float32([0.5, 1, np.nan]))
    yield ml("TreeEnsemble", X, membership_values=members, **named("nodes", splits), **leaves)


def models():
    for family in (features, linear, trees):
        yield from family()
