"""Frames on :predict and /invocations."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.daemon import Daemon
from support.models import run_command
from support.paths import CACHE

from tables.models import BOOL, DOUBLE, FLOAT, INT, TEXT, echo, matrix, save, scored

ALPHABET = [*"ab Z9,;\t\"'\n\\é漢😀{}.", "NA", "\r\n"]
KINDS = {
    "f": (FLOAT, lambda rng, n: (rng.normal(size=n) * 10.0 ** rng.integers(-3, 6, n)).astype(np.float32)),
    "d": (
        DOUBLE,
        lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.integers(-(10**6), 10**6, n) / 64),
    ),
    "i": (INT, lambda rng, n: rng.integers(-(2**62), 2**62, n)),
    "b": (BOOL, lambda rng, n: rng.random(n) < 0.5),
    "t": (TEXT, lambda rng, n: ["".join(rng.choice(ALPHABET, rng.integers(6))) for _ in range(n)]),
}
WRITERS = {
    **{
        orient: lambda frame, orient=orient: frame.to_json(orient=orient, double_precision=15)
        for orient in ("records", "split", "columns", "index", "table")
    },
    "lines": lambda frame: frame.to_json(
        orient="records", lines=True, double_precision=15, force_ascii=False
    ),
    "lists": lambda frame: json.dumps(frame.to_dict("list"), indent=1),
    "dataframe_split": lambda frame: json.dumps({"dataframe_split": frame.to_dict("split"), "params": {}}),
    "dataframe_records": lambda frame: json.dumps({"dataframe_records": frame.to_dict("records")}),
    "csv": lambda frame: frame.to_csv(),
    "tsv": lambda frame: frame.to_csv(sep="\t", index=False, na_rep="NA"),
    "german": lambda frame: frame.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "quoted": lambda frame: frame.to_csv(quoting=1),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    model = echo(*((name, kind, [None]) for name, (kind, _) in KINDS.items()))
    folder = save(tmp_path_factory.mktemp("models") / "mixed", model)
    with Daemon("--models", folder.parent, "--threads", 2) as daemon:
        yield folder, daemon.client


def generated_frame(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 40)
    frame = pd.DataFrame({name: make(rng, rows) for name, (_, make) in KINDS.items()})
    frame["note"] = KINDS["t"][1](rng, rows)
    return frame[rng.permutation(frame.columns)].sample(frac=1, random_state=seed)


def assert_echoes(answer, frame):
    for name in KINDS:
        np.testing.assert_array_equal(answer[f"out_{name}"].astype(frame[name].dtype), frame[name], name)


def read_csv(source, **options):
    texts = dict.fromkeys(("t", "out_t", "note"), str)
    return pd.read_csv(
        source,
        dtype=texts,
        keep_default_na=False,
        na_values={"out_d": ""},
        float_precision="round_trip",
        **options,
    )


@pytest.mark.parametrize("form", WRITERS)
def test_generated_frames_come_back(mixed, form):
    for seed in range(12):
        frame = generated_frame(seed)
        body = WRITERS[form](frame)
        assert_echoes(pd.DataFrame(mixed[1].post("mixed", body).ok().json()["predictions"]), frame)
        reply = mixed[1].request("POST", "/invocations", body, {"Accept": "text/csv"}).ok()
        assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
        assert_echoes(read_csv(io.BytesIO(reply.body)), frame)


@pytest.mark.parametrize("form", ["csv", "tsv", "german", "quoted", "lines"])
@pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
def test_generated_frames_are_scored(mixed, tmp_path, form, output):
    frame = pd.concat([generated_frame(seed) for seed in range(4)] * 40)
    (tmp_path / "in").write_bytes(WRITERS[form](frame).encode())
    path = scored(mixed[0], tmp_path / "in", tmp_path / output)
    if output == "out.csv":
        answer = read_csv(path, **({"sep": ";", "decimal": ","} if form == "german" else {}))
    else:
        answer = pd.DataFrame(map(json.loads, path.read_bytes().splitlines())).fillna({"note": ""})
    assert_echoes(answer, frame)
    assert list(answer.columns[-len(frame.columns) - len(KINDS) : -len(KINDS)]) == list(frame.columns)
    assert list(answer["t"]) == list(frame["t"])
    assert list(answer["note"].astype(str)) == list(frame["note"])


@pytest.mark.parametrize(
    ("model", "body", "predictions"),
    [
        ("abc", {"instances": [{"c": 3, "id": "x", "a": 1, "b": 2}]}, [[1, 2, 3]]),
        ("abc", {"instances": [{"X": [1, 2, 3]}]}, [[1, 2, 3]]),
        ("abc", {"c": 3, "a": 1, "b": 2}, [[1, 2, 3]]),
        (
            "abc",
            {"a": 9, "columns": ["c", "b", "a"], "data": [[7, 8, 9]], "instances": [[1, 2, 3]]},
            [[1, 2, 3]],
        ),
        ("abc", "[]", []),
        ("nameless", "[[1, 2, 3]]", [[1, 2, 3]]),
        ("nameless", {"dataframe_split": {"data": [[3, 1, 2]], "columns": [2, 0, 1]}}, [[1, 2, 3]]),
        ("people", {"dataframe_split": {"data": [[1, 2, 3]]}, "output_filter": ["out_city"]}, ["3"]),
    ],
)
def test_bodies(client, model, body, predictions):
    assert client.post(model, body).ok().json() == {"predictions": predictions}


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("nameless", {"instances": [{"a": 1, "b": 2, "c": 3}]}, "--columns in-order"),
        (
            "people",
            '[{"age":1,"income":2,"city":""},{"age":null,"income":2,"city":""}]',
            "row 2: column 'age'",
        ),
        ("abc", '[{"a":1,"b":2,"c":3},[1,2,3]]', "all objects or all arrays"),
        ("abc", '[{"a":1,"b":[2],"c":3}]', "column 'b'"),
        ("abc", "a,b,c,id1,2,3,4", "--data-binary"),
        ("abc", '[{"a":1,"b":2,"c":3}] 4', "nothing after"),
        (
            "abc",
            {"a": {"0": 1, "1": 2}, "b": {"1": 1, "0": 2}, "c": {"0": 1, "1": 2}},
            "column 'b': it has row '1'",
        ),
        ("abc", {"a": [1], "b": [1, 2], "c": [1]}, "'b' is longer"),
        ("abc", {"dataframe_records": [], "dataframe_split": {}}, "one of"),
        ("nameless", pd.DataFrame(np.eye(3)).to_json(), 'orient="split"'),
        (
            "optional",
            {"dataframe_records": [{"x": 1}], "params": {"bonus": 2}},
            "'bonus' belongs in a column",
        ),
        ("optional", '[{"x": 1}, {"x": 1, "bonus": 2}]', "every row or in none"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors(client, model, body, words):
    reply = client.post(model, body)
    assert reply.status == 400
    assert words in reply.json()["error"] == reply.json()["message"]


def test_a_reply_in_csv_has_a_header_if_the_request_has(client):
    csv = {"Accept": "application/json;q=0.5, text/csv"}
    assert client.post("abc", "1,2,3", csv).body == b"1.0,2.0,3.0\n"
    assert client.post("single", "x\n-5\nNA", csv).body == b'out_x\n-5.0\n""\n'
    assert client.post("people", "1,2,=1+1", csv).body == b"1,2.0,'=1+1\n"
    assert client.post("abc", {"instances": [[1, 2, 3]]}, csv).json() == {"predictions": [[1, 2, 3]]}
    headerless = {"Content-Type": "text/csv; header=absent"}
    assert len(client.post("nameless", "0,1,2\n0,1,2\n", headerless).json()["predictions"]) == 2


def test_changed_settings_load_the_model_again(tmp_path):
    folder = save(tmp_path / "m", matrix(2), columns=["a", "b"])
    with Daemon("--models", tmp_path, "--poll-ms", 10, "--columns", "p,q", "--decimal", "point") as daemon:

        def answer():
            return daemon.client.post("m", "a;b\n1,200;2\n").json().get("predictions")

        assert answer() == [[1200, 2]]
        (folder / "onnxd.json").write_text('{"columns": ["b", "a"], "decimal": "comma"}')
        daemon.wait_until(lambda: answer() == [[2, 1.2]])
        (folder / "onnxd.json").write_text('{"columns": ["a", "b", "c"]}')
        daemon.wait_for_log("names 3 columns, but the model takes 2")
        assert answer() == [[2, 1.2]]


def test_inspect_s_samples_keep_names_as_text(tmp_path):
    names = ["it's $(echo ran) `echo ran`", 'a "b"\\\n', "\x1b[2J\x7f\x9b é"]
    folder = save(tmp_path / "a b'c", echo(*((name, DOUBLE, [None]) for name in names)))
    shown = run_command("inspect", folder)
    assert not set(shown) & set("\x1b\x7f\x9b")
    samples = [line for line in shown.splitlines() if line.startswith("  curl ")]
    with Daemon("--models", tmp_path) as daemon:
        lines = [line.replace(":8501/", f":{daemon.port}/") + " -sS" for line in samples]
        table, tensors = (json.loads(subprocess.check_output(["sh", "-c", line])) for line in lines)
    assert list(table["predictions"][0]) == list(tensors["outputs"]) == [f"out_{name}" for name in names]


MLFLOW_CLIENT = """
import sys, pandas
from mlflow.pyfunc.scoring_server.client import ScoringServerClient
client = ScoringServerClient("127.0.0.1", sys.argv[1])
client.ping()
print(client.get_version())
frame = pandas.DataFrame({"city": ["x", "y"], "income": [0.5, None], "age": [3, 4]})
print(client.invoke(frame).get_predictions().to_csv(index=False), end="")
"""


def test_mlflow_s_client(repository):
    with Daemon(repository / "people") as daemon:
        environment = os.environ | {"PYTHONPATH": str(CACHE / "mlflow"), "MLFLOW_DISABLE_TELEMETRY": "true"}
        printed = subprocess.check_output(
            [sys.executable, "-c", MLFLOW_CLIENT, str(daemon.port)], env=environment, text=True
        )
        version = daemon.client.get("/").json()["version"]
        assert printed.splitlines() == [version, "out_age,out_income,out_city", "[3],0.5,x", "[4],,y"]
        assert daemon.client.get("/health").status == 200
        for body in ({"dataframe_records": [{"age": 1}]}, {"instances": [{"age": 1}]}):
            error = daemon.client.request("POST", "/invocations", body).json()
            assert error["error_code"] == "BAD_REQUEST" and "income" in error["message"]
