"""Models from the real converters, against the answers of the models that were converted."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support.daemon import Daemon

from tables.models import save, scored

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "height (cm)": (RNG.integers(1400, 2000, 300) / 8).astype(np.float32),
        "visits": RNG.integers(0, 9, 300),
        "region": RNG.choice(["NA", "EU", "a,b"], 300),
    }
)
TARGET = np.where(FRAME["visits"] > 5, "often", np.where(FRAME["region"] == "NA", "never", "rarely"))
MATRIX = pd.DataFrame(RNG.normal(size=(300, 4)).astype(np.float32), columns=list("abcd")).mask(
    RNG.random((300, 4)) < 0.1
)


def score_frame(model, frame, tmp_path, **settings):
    frame[frame.columns[::-1]].to_csv(tmp_path / "in.csv")
    return pd.read_csv(
        scored(save(tmp_path / "m", model, **settings), tmp_path / "in.csv", tmp_path / "out.csv")
    )


@pytest.mark.parametrize(
    "classifier",
    [RandomForestClassifier(5, random_state=0), LogisticRegression(max_iter=999)],
    ids=["forest", "linear"],
)
@pytest.mark.parametrize(
    "options", [{}, {"zipmap": False}, {"zipmap": False, "output_class_labels": True}], ids=str
)
def test_a_pipeline_of_mixed_columns(tmp_path, classifier, options):
    columns = make_column_transformer(
        (OneHotEncoder(), ["region", "visits"]), ("passthrough", ["height (cm)"]), sparse_threshold=0
    )
    pipeline = make_pipeline(columns, classifier).fit(FRAME, TARGET)
    answer = score_frame(skl2onnx.to_onnx(pipeline, FRAME[:1], options=dict(options)), FRAME, tmp_path)
    label, scores = ("label", "probabilities") if options else ("output_label", "output_probability")
    assert list(answer[label]) == list(pipeline.predict(FRAME))
    np.testing.assert_allclose(
        answer[[f"{scores}_{name}" for name in pipeline.classes_]], pipeline.predict_proba(FRAME), atol=1e-4
    )
    with Daemon(tmp_path / "m", "--model-name", "m") as daemon:
        predictions = daemon.client.post("m", FRAME.to_json()).ok().json()["predictions"]
    assert [row[label] for row in predictions] == list(pipeline.predict(FRAME))


def test_xgboost_with_missing_values(tmp_path):
    source = xgboost.XGBRegressor(n_estimators=10, n_jobs=1).fit(MATRIX.to_numpy(), MATRIX.sum(axis=1))
    model = onnxmltools.convert_xgboost(source, initial_types=[("X", FloatTensorType([None, 4]))])
    answer = score_frame(model, MATRIX, tmp_path, columns=list("abcd"))
    np.testing.assert_allclose(answer["variable"], source.predict(MATRIX.to_numpy()), atol=1e-5)


@pytest.mark.parametrize("zipmap", [True, False])
def test_lightgbm_with_numbered_classes(tmp_path, zipmap):
    source = lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(
        MATRIX, np.where(MATRIX["a"] > 0, 7, 3)
    )
    model = onnxmltools.convert_lightgbm(
        source, initial_types=[("X", FloatTensorType([None, 4]))], zipmap=zipmap
    )
    model.metadata_props.add(key="feature_names", value='["a", "b", "c", "d"]')
    answer = score_frame(model, MATRIX, tmp_path)
    assert list(answer["label"]) == list(source.predict(MATRIX))
    np.testing.assert_allclose(
        answer[["probabilities_3", "probabilities_7"]], source.predict_proba(MATRIX), atol=1e-5
    )
