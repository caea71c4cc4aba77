"""Trees, linear models and the encoders around them."""

import numpy as np
from support.models import RNG
from support.trees import random_rows, random_trees

from differential.case import graphs
from differential.compare import Closeness
from differential.draw import between, maybe, normal, pick, size, uniform, values

ML = "ai.onnx.ml"


def forest(g, prefix, targets, votes):
    rows = random_rows(RNG, pick(size(), size(), size(), 700), pick("f4", "f4", "f8"))
    g.suits_reference = len(rows) < 6
    return g.fed(rows), random_trees(RNG, prefix, targets, votes, trees=between(targets, targets + 3))


@graphs(4, Closeness.SUM)
def tree_regressor(g):
    targets = between(1, 4)
    x, trees = forest(g, "target", targets, pick(targets, "by tree"))
    g.arguments = {
        "aggregate_function": maybe("SUM", "AVERAGE", "MIN", "MAX"),
        "base_values": maybe(normal([targets]).tolist()),
    }
    g.output(g.TreeEnsembleRegressor(x, domain=ML, n_targets=targets, **g.arguments, **trees))


@graphs(3, Closeness.SUM)
def tree_classifier(g):
    classes = between(3, 5)
    x, trees = forest(g, "class", classes, classes)
    labels = pick(
        {"classlabels_int64s": list(range(5, 5 + classes))}, {"classlabels_strings": list("abcde")[:classes]}
    )
    g.arguments = {"post_transform": maybe("SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")}
    g.output(*g.TreeEnsembleClassifier(x, domain=ML, outputs=2, **labels, **g.arguments, **trees))


@graphs(4, Closeness.SUM)
def linear_pipeline(g):
    features, targets = size(), between(3, 5)
    x = values([size(), features])
    x = g.fed(np.where(x > 1.5, np.float32(np.nan), x))
    x = g.Imputer(
        x, domain=ML, imputed_value_floats=normal([pick(1, features)]).tolist(), replaced_value_float=np.nan
    )
    offset, scale = normal([features]).tolist(), uniform([features], 0.5, 1).tolist()
    x = g.Scaler(x, domain=ML, offset=offset, scale=scale)
    x = pick(x, g.Normalizer(x, domain=ML, norm=pick("L1", "L2")), g.Binarizer(x, domain=ML, threshold=0.25))
    model = {
        "coefficients": normal([targets * features], 0.3).tolist(),
        "intercepts": normal([targets]).tolist(),
    }
    g.output(g.LinearRegressor(x, domain=ML, targets=targets, **model))
    model |= {"classlabels_ints": list(range(targets)), "post_transform": maybe("SOFTMAX", "LOGISTIC")}
    g.output(*g.LinearClassifier(x, domain=ML, outputs=2, **model))


@graphs(2, Closeness.EXACT)
def encoders(g):
    x = g.fed(values([size(), between(1, 3)], object))
    codes = g.LabelEncoder(
        x, domain=ML, keys_strings=["a", "été", ""], values_int64s=[3, 1, 2], default_int64=between(0, 4)
    )
    g.output(codes, g.OneHotEncoder(codes, domain=ML, cats_int64s=[1, 3, 4]))
