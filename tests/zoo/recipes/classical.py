"""scikit-learn, XGBoost and LightGBM models, trained on made-up data and converted with default options."""

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from zoo import inputs

TRAINING_SEED = 1  # the test cases are drawn with seed 0


def training_set(rows, classes, missing=0.0):
    """Features, and a noisy nonlinear target: a number if `classes` is 0, else one of that many classes."""
    features = inputs.table(rows, missing, TRAINING_SEED)["X"]
    x, rng = np.nan_to_num(features, nan=1.5), np.random.default_rng(2)
    score = x @ rng.standard_normal(x.shape[1]) / 3 + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2])
    score += 0.3 * rng.standard_normal(rows)
    if not classes:
        return features, score
    return features, np.digitize(score, np.quantile(score, np.linspace(0, 1, classes + 1)[1:-1]))


def save_sklearn(path, model, features, target, **options):
    onnx.save(skl2onnx.to_onnx(model.fit(features, target), features[:1], **options), path)


def forest(path, classes, trees, depth=None, zipmap=True):
    model = RandomForestClassifier(trees, max_depth=depth, random_state=0)
    features, target = training_set(2000, classes)
    if classes > 2:
        target = np.array([f"class {number}" for number in target])
    save_sklearn(path, model, features, target, options={"zipmap": zipmap})


def boosted_regressor(path):
    save_sklearn(path, GradientBoostingRegressor(n_estimators=50, random_state=0), *training_set(1000, 0))


def svm(path, classes):
    machine = SVC(probability=True, random_state=0) if classes else SVR()
    save_sklearn(path, make_pipeline(StandardScaler(), machine), *training_set(400, classes))


def column_pipeline(path):
    frame = pandas.DataFrame({name: x[:, 0] for name, x in inputs.customers(500, TRAINING_SEED).items()})
    frame = frame[frame.city != inputs.UNSEEN_CITY].astype({"city": object, "plan": object})
    target = np.where((frame.age.fillna(40) > 45) ^ (frame.plan == "free"), "stays", "leaves")
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), ["age", "visits"]),
            ("words", OneHotEncoder(handle_unknown="ignore"), ["city", "plan"]),
        ]
    )
    save_sklearn(path, make_pipeline(columns, LogisticRegression()), frame, target)


def tfidf_pipeline(path):
    texts = inputs.documents(300, TRAINING_SEED)["text"][:, 0]
    target = [text.lower().count("refund") > text.lower().count("thanks") for text in texts]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    model.fit(texts, np.array(target, dtype=np.int64))
    onnx.save(skl2onnx.to_onnx(model, initial_types=[("text", StringTensorType([None, 1]))]), path)


def save_booster(path, convert, model, classes):
    model.fit(*training_set(4000, classes, missing=0.1))
    onnx.save(convert(model, initial_types=[("X", FloatTensorType([None, inputs.FEATURES]))]), path)


def xgboost_model(path, classes, trees):
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    save_booster(path, onnxmltools.convert_xgboost, kind(n_estimators=trees, n_jobs=1), classes)


def lightgbm_model(path, classes, trees):
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    save_booster(path, onnxmltools.convert_lightgbm, kind(n_estimators=trees, n_jobs=1, verbose=-1), classes)
