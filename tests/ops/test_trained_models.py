"""Models trained by scikit-learn, XGBoost and LightGBM, as their converters write them."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common import data_types as boosted_types
from skl2onnx.common.data_types import StringTensorType
from sklearn import ensemble, feature_extraction, impute, linear_model, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline
from support.models import assert_same, check_model, machine_isas, run_onnxd

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 7)).astype(np.float32)
X[:, 6] = RNG.integers(0, 9, len(X))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 6] % 3 + 0.3 * RNG.standard_normal(len(X))
WITH_GAPS = np.where(RNG.random(X.shape) < 0.1, np.float32(np.nan), X)
CLASSES = np.digitize(SIGNAL, [0, 1, 2])
TARGETS = {
    "binary": (SIGNAL > 1).astype(np.int64),
    "multi": CLASSES,
    "named": np.array(["ant", "bee", "cat", "dog"])[CLASSES],
    "real": SIGNAL,
    "pair": np.stack([SIGNAL, X[:, 3]], axis=1),
}
TRAINING = slice(0, 200)


def each(*rows):
    """Cases of (estimator, target, x), from rows that name several targets."""
    return [
        pytest.param(estimator, target, x, id=f"{type(estimator).__name__}-{number}-{target}")
        for number, (estimator, targets, x) in enumerate(rows)
        for target in targets.split()
    ]


def export_sklearn(estimator, target, x):
    estimator.fit(x[TRAINING], TARGETS[target][TRAINING])
    return skl2onnx.to_onnx(estimator, x[:1], target_opset={"": 18, "ai.onnx.ml": 3})


@pytest.mark.parametrize(
    ("estimator", "target", "x"),
    each(
        (ensemble.RandomForestClassifier(20, random_state=0), "binary named", X),
        (ensemble.ExtraTreesRegressor(9, random_state=0), "real pair", X),
        (ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0), "binary multi", X),
        (linear_model.LogisticRegression(), "binary named", X),
        (linear_model.Ridge(), "real pair", X),
        (svm.LinearSVC(random_state=0), "binary multi", X),
        (svm.SVC(), "binary named", X),
        (svm.SVC(kernel="poly", coef0=1), "multi", X),
        (svm.NuSVC(kernel="sigmoid", gamma=0.02), "binary", X),
        (svm.SVR(kernel="linear", C=0.05), "real", X),
        (svm.OneClassSVM(), "real", X),
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), svm.SVR()), "real", WITH_GAPS),
        (make_pipeline(preprocessing.Normalizer(), preprocessing.Binarizer()), "real", X),
        (preprocessing.OneHotEncoder(sparse_output=False), "real", X[:, 6:].astype(np.int64)),
    ),
)
def test_scikit_learn(estimator, target, x):
    check_model(export_sklearn(estimator, target, x), {"X": x}, atol=1e-4)


@pytest.mark.parametrize("isa", machine_isas())
def test_distances_do_not_cancel_far_from_the_origin(isa):
    x, estimator = X + 1000, svm.SVR(gamma=0.2)
    actual = run_onnxd(export_sklearn(estimator, "real", x), {"X": x}, "--isa", isa)
    assert_same(actual, [estimator.predict(x).astype(np.float32)[:, None]])


BOOSTED_INPUT = [("X", boosted_types.FloatTensorType([None, X.shape[1]]))]


@pytest.mark.parametrize(
    ("estimator", "target", "x"),
    each(
        (xgboost.XGBClassifier(n_estimators=12, n_jobs=1), "binary multi", WITH_GAPS),
        (xgboost.XGBRegressor(n_estimators=12, n_jobs=1), "real", WITH_GAPS),
    ),
)
def test_xgboost(estimator, target, x):
    estimator.fit(x[TRAINING], TARGETS[target][TRAINING])
    model = onnxmltools.convert_xgboost(estimator, initial_types=BOOSTED_INPUT)
    check_model(model, {"X": x})
    check_model(model, {"X": x[:1]})


LIGHTGBM = {"n_estimators": 12, "n_jobs": 1, "verbose": -1, "min_child_samples": 4, "min_data_per_group": 4}


@pytest.mark.parametrize(
    ("estimator", "target", "x"),
    each(
        (lightgbm.LGBMClassifier(**LIGHTGBM), "binary named", WITH_GAPS),
        (lightgbm.LGBMRegressor(**LIGHTGBM), "real", WITH_GAPS),
    ),
)
def test_lightgbm_with_a_categorical_feature(estimator, target, x):
    estimator.fit(x[TRAINING], TARGETS[target][TRAINING], categorical_feature=[6])
    check_model(onnxmltools.convert_lightgbm(estimator, initial_types=BOOSTED_INPUT), {"X": x})


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_text_classifier(analyzer):
    words = ["The", "quick", "brown", "fox,", "jumps", "over", "a", "lazy", "dog!", "Café", "42"]
    texts = np.array([" ".join(RNG.choice(words, RNG.integers(1, 12))) for _ in range(60)], object)
    vectorizer = feature_extraction.text.TfidfVectorizer(ngram_range=(1, 3), analyzer=analyzer)
    pipeline = make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(texts[:40], CLASSES[:40])
    model = skl2onnx.to_onnx(
        pipeline,
        initial_types=[("X", StringTensorType([None, 1]))],
        options={id(vectorizer): {"locale": "C.UTF-8"}},
        target_opset=18,
    )
    check_model(model, {"X": texts[:, None]})


def test_two_classes_trained_as_multiclass_agree_with_the_library():
    """ONNX Runtime gets these wrong: it takes the two scores for one."""
    estimator = xgboost.XGBClassifier(objective="multi:softprob", num_class=2, n_estimators=5, n_jobs=1)
    expected = estimator.fit(X, TARGETS["binary"]).predict_proba(X)
    model = onnxmltools.convert_xgboost(estimator, initial_types=BOOSTED_INPUT)
    assert_same(run_onnxd(model, {"X": X}), [expected.argmax(axis=1), expected])


@pytest.mark.parametrize("target", ["binary", "multi"])
def test_leaves_and_paths_are_those_of_scikit_learn(target):
    single = tree.DecisionTreeClassifier(max_depth=3, random_state=0)
    for estimator in (single, ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)):
        estimator.fit(X, TARGETS[target])
        options = {"decision_leaf": True, "decision_path": True, "zipmap": False}
        model = skl2onnx.to_onnx(estimator, X[:1], options=options)
        *_, paths, leaves = run_onnxd(model, {"X": X})
        trees = getattr(estimator, "estimators_", [estimator])
        assert leaves.tolist() == estimator.apply(X).reshape(len(X), -1).tolist()
        visits = [["".join(map(str, row)) for row in each.decision_path(X).toarray()] for each in trees]
        assert paths.reshape(len(X), -1).T.tolist() == visits


def test_the_ml_domain_needs_no_import():
    """LabelEncoder's first version has other attributes, and the last of the trees is deprecated."""
    forest = ensemble.RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, SIGNAL)
    encoder = preprocessing.LabelEncoder().fit(CLASSES * 5)
    for estimator, x, method in [(forest, X, "predict"), (encoder, CLASSES * 5, "transform")]:
        model = skl2onnx.to_onnx(estimator, x[:1])
        del model.opset_import[:]
        model.opset_import.add(domain="", version=17)
        (actual,) = run_onnxd(model, {"X": x})
        np.testing.assert_allclose(actual.ravel(), getattr(estimator, method)(x), atol=1e-5)
