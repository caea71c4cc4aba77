"""Random tree ensembles, and rows that often land on their thresholds."""

import itertools

import numpy as np

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]


def random_trees(rng, prefix, targets, votes, trees=11):
    """Lopsided trees with every mode."""
    nodes, weights = [], []

    def grow(tree, ids, depth):
        node = [tree, next(ids), 0, 0.0, "LEAF", 0, 0, 0]
        nodes.append(node)
        if rng.random() < 0.07 + 0.02 * depth**2:
            voted = [tree % targets] if votes == "by tree" else rng.permutation(targets)[:votes].tolist()
            weights.extend((tree, node[1], target, rng.uniform(0.01, 0.08)) for target in voted)
        else:
            split = int(rng.integers(5)), float(rng.integers(-2, 3)), f"BRANCH_{rng.choice(MODES)}"
            node[2:] = *split, grow(tree, ids, depth + 1), grow(tree, ids, depth + 1), int(rng.integers(2))
        return node[1]

    for tree in range(trees):
        grow(tree, itertools.count(), 0)
    names = "treeids nodeids featureids values modes truenodeids falsenodeids missing_value_tracks_true"
    keys = [f"nodes_{n}" for n in names.split()] + [
        f"{prefix}_{n}" for n in ("treeids", "nodeids", "ids", "weights")
    ]
    return dict(zip(keys, map(list, [*zip(*nodes, strict=True), *zip(*weights, strict=True)]), strict=True))


def random_rows(rng, rows, dtype=np.float32):
    x = (rng.integers(-5, 6, (rows, 5)) / 2).astype(dtype)
    if x.dtype.kind == "f":
        x[rng.random(x.shape) < 0.1] = np.nan
    return x
