"""Tree ensembles written by hand. test_trained_models.py has the ones that libraries train."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.models import (
    OnnxdError,
    assert_same,
    check_model,
    check_node,
    make_model,
    node_model,
    run_node,
    run_onnxd,
    run_ort,
    run_reference,
)
from support.trees import random_rows, random_trees

ML = "ai.onnx.ml"
COMPARE = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


@pytest.mark.parametrize(
    ("rows", "dtype"), [(1, "f4"), (4, "f4"), (13, "f4"), (2051, "f4"), (3, "f8"), (99, "f8")]
)
def test_regressors(rows, dtype):
    rng = np.random.default_rng(rows)
    shapes = [(1, 1), (3, "by tree"), (5, 5), (6, 2), (70, 1)]
    nodes = [
        helper.make_node(
            "TreeEnsembleRegressor",
            ["x"],
            [f"{aggregate}{targets}"],
            domain=ML,
            n_targets=targets,
            aggregate_function=aggregate,
            # ONNX Runtime forgets the base value of a target that got no vote.
            base_values=rng.random(targets).tolist() if votes in (targets, "by tree") else None,
            **random_trees(rng, "target", targets, votes),
        )
        for aggregate in ("SUM", "AVERAGE", "MIN", "MAX")
        for targets, votes in shapes
    ]
    feeds = {"x": random_rows(rng, rows, dtype)}
    check_model(make_model(nodes, feeds, [node.output[0] for node in nodes]), feeds, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_classifiers_with_every_transform(dtype):
    rng = np.random.default_rng(1)
    nodes = [
        helper.make_node(
            "TreeEnsembleClassifier",
            ["x"],
            [f"label{transform}", transform],
            domain=ML,
            post_transform=transform,
            classlabels_strings=list("abcdef"),
            **random_trees(rng, "class", 6, 2, trees=4),
        )
        for transform in TRANSFORMS
    ]
    feeds = {"x": random_rows(rng, 30, dtype)}
    check_model(make_model(nodes, feeds, [name for node in nodes for name in node.output]), feeds)


def test_a_target_without_votes_keeps_its_base_value():
    rng = np.random.default_rng(3)
    trees = random_trees(rng, "target", 40, 1) | {"n_targets": 40, "base_values": rng.random(40).tolist()}
    check_node(
        "TreeEnsembleRegressor",
        [np.nan_to_num(random_rows(rng, 6))],
        oracle=run_reference,
        domain=ML,
        **trees,
    )


def test_ids_are_only_names():
    rng = np.random.default_rng(2)
    trees, x = random_trees(rng, "target", 2, 2) | {"domain": ML, "n_targets": 2}, random_rows(rng, 20)
    renamed = {
        name: [10**12 - 7 * number for number in numbers]
        for name, numbers in trees.items()
        if name.endswith(("nodeids", "treeids"))
    }
    expected = run_ort(*node_model("TreeEnsembleRegressor", [x], **trees))
    assert_same(run_node("TreeEnsembleRegressor", [x], **trees | renamed), expected)


STUMP = {
    "domain": ML,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "class_treeids": [0, 0],
    "class_nodeids": [1, 2],
    "class_ids": [0, 0],
    "class_weights": [-0.2, 0.3],
    "classlabels_int64s": [5, 7],
}
TWO_ROWS = np.array([[0], [1]], np.float32)


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize(
    ("weights", "base"), [([0.0, 0.7], None), ([-0.2, 0.3], None), ([-0.2, 0.3], [0.25])]
)
def test_binary_classifier_with_one_score(transform, weights, base):
    changes = {"class_weights": weights, "base_values": base, "post_transform": transform}
    check_node("TreeEnsembleClassifier", [TWO_ROWS], outputs=2, **STUMP | changes)


def test_binary_classifier_with_two_scores_takes_the_larger():
    """ONNX Runtime answers 1 here, which is not one of the labels."""
    votes = {"class_treeids": [0] * 4, "class_nodeids": [1, 1, 2, 2], "class_ids": [0, 1, 0, 1]}
    scores = np.array([[0.9, 0.1], [0.4, 0.6]], np.float32)
    attributes = STUMP | votes | {"class_weights": scores.ravel().tolist()}
    assert_same(run_node("TreeEnsembleClassifier", [TWO_ROWS], outputs=2, **attributes), [[5, 7], scores])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LT", "BRANCH_LT", "LEAF"]}, "cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1], "nodes_falsenodeids": [1, 0, 0]}, "two nodes with id 1"),
        ({"class_treeids": [0, -4]}, "tree -4 has no node 2"),
        ({"class_ids": [0, 2]}, "class or target 2"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [3, 0, 0]}, "1 features.*number 3"),
        ({"nodes_values": [0.5]}, "nodes_values has 1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "BRANCH"),
        ({"base_values": [1.0, 2.0, 3.0]}, "base_values has 3"),
    ],
)
def test_broken_trees_are_refused(changes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node("TreeEnsembleClassifier", [TWO_ROWS], outputs=2, **STUMP | changes)


def stumps(modes, splits, nan_is_true, dtype, members=None):
    """A TreeEnsemble whose output i is 1 where split i is true."""
    count = len(modes)
    return {
        "domain": ML,
        "ml_opset": 5,
        "n_targets": count,
        "tree_roots": list(range(count)),
        "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.array(splits, dtype)),
        "nodes_featureids": [0] * count,
        "nodes_missing_value_tracks_true": list(nan_is_true),
        "nodes_trueleafs": [1] * count,
        "nodes_falseleafs": [1] * count,
        "nodes_truenodeids": list(range(count)),
        "nodes_falsenodeids": list(range(count, 2 * count)),
        "leaf_targetids": list(range(count)) * 2,
        "leaf_weights": numpy_helper.from_array(np.repeat([1, 0], count).astype(dtype)),
        "membership_values": None if members is None else numpy_helper.from_array(np.array(members, dtype)),
    }


@pytest.mark.parametrize(("dtype", "split_dtype"), [("f4", "f4"), ("f8", "f8"), ("f4", "f8"), ("f2", "f2")])
def test_comparisons_are_exact(dtype, split_dtype):
    limits = np.finfo(split_dtype)
    values = np.array([0, 0.1, 1, limits.smallest_subnormal, limits.max, np.inf, np.nan], split_dtype)
    values = np.concatenate([values, -values])
    with np.errstate(over="ignore"):
        x = values.astype(dtype)
        x = np.concatenate([x, *(np.nextafter(x, np.array(end, dtype)) for end in (-np.inf, np.inf))])[
            :, None
        ]
    splits = list(itertools.product(range(6), values, (0, 1)))
    expected = [
        COMPARE[mode](x.astype("f8"), float(value)) | (np.isnan(x) & bool(nan)) for mode, value, nan in splits
    ]
    actual = run_node("TreeEnsemble", [x], **stumps(*zip(*splits, strict=True), split_dtype))
    assert_same(actual, [np.hstack(expected).astype(dtype)], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_set_membership(dtype):
    sets = [[3], [], [7, -1, 7, 0, 2.5], list(range(-20, 90, 3))]
    x = np.append(np.arange(-25, 95, 0.5), np.nan).astype(dtype)[:, None]
    members = [value for items in sets for value in (*items, np.nan)]
    expected = np.hstack([np.isin(x, items) for items in sets])
    expected[-1] = nan_is_true = [0, 1, 1, 0]
    actual = run_node("TreeEnsemble", [x], **stumps([6] * 4, [0] * 4, nan_is_true, dtype, members))
    assert_same(actual, [expected.astype(dtype)])


def test_a_very_deep_tree_with_shared_nodes_loads():
    """Both sides of each node lead to the next, so there are 2^50000 paths."""
    depth = 50_000
    following, is_last = [*range(1, depth), 0], [0] * (depth - 1) + [1]
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain=ML,
        n_targets=1,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(np.zeros(depth, np.uint8)),
        nodes_splits=numpy_helper.from_array(np.full(depth, 0.5, np.float32)),
        nodes_featureids=[0] * depth,
        nodes_trueleafs=is_last,
        nodes_falseleafs=is_last,
        nodes_truenodeids=following,
        nodes_falsenodeids=[*following[:-1], 1],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(np.array([3, 4], np.float32)),
    )
    feeds = {"x": TWO_ROWS}
    assert_same(run_onnxd(make_model([node], feeds, ["y"], ml_opset=5), feeds), [TWO_ROWS + 3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tree_roots": [1]}, "root 1"),
        ({"nodes_truenodeids": [2]}, "leaf 2"),
        ({"nodes_trueleafs": [0]}, "cycle"),
        ({"leaf_targetids": [0, 1]}, "target 1"),
        ({"nodes_modes": numpy_helper.from_array(np.array([6], np.uint8))}, "no set for node 0"),
    ],
)
def test_broken_positions_are_refused(changes, message):
    with pytest.raises(OnnxdError, match=message):
        run_node("TreeEnsemble", [TWO_ROWS], **stumps([0], [0], [0], "f4") | changes)


def test_no_rows():
    labels, scores = run_node("TreeEnsembleClassifier", [TWO_ROWS[:0]], outputs=2, **STUMP)
    assert (labels.shape, scores.shape) == ((0,), (0, 2))


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_repeated_votes_count_once_only_with_one_target(aggregate, targets):
    check_node(
        "TreeEnsembleRegressor",
        [np.float32([[-1], [1]])],
        domain=ML,
        n_targets=targets,
        aggregate_function=aggregate,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[0.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0] * 6,
        target_nodeids=[1, 2, 1, 2, 1, 2],
        target_ids=[0] * 6,
        target_weights=[1.0, 16.0, 1.0, 8.0, 1.0, 32.0],
    )
