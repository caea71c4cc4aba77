"""The limits of tables and of settings files, from both sides."""

import json

import pytest
from limits.capped import CappedDaemon, run_capped
from tables.models import TEXT, echo, matrix, save

MOST_COLUMNS, LONGEST_ROW = 65536, 16 << 20


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("table_limits")
    save(root / "ab", matrix(2), columns=["a", "b"])
    save(root / "open", matrix(None), columns="in-order")
    save(root / "text", echo(("t", TEXT, [None])))
    return root


@pytest.fixture(scope="module")
def client(models):
    with CappedDaemon("--models", models) as daemon:
        yield daemon.client


@pytest.fixture
def score(models, tmp_path):
    def run(model, text, *flags):
        (tmp_path / "in").write_text(text)
        return run_capped("score", models / model, tmp_path / "in", "--output", "-", *flags)

    return run


def names(count):
    """Together longer than the start of a file that is searched for its header."""
    return [f"{i:x>40}" for i in range(count)]


def record(count):
    return json.dumps(dict.fromkeys(names(count), 1))


LINE_FORMS = {
    "header": lambda count: ",".join(names(count)) + "\n" + ",".join("1" * count),
    "no header": lambda count: ",".join("1" * count) + "\n",
    "lines": lambda count: f"{record(count)}\n" * 2,
}
DOCUMENTS = {
    "records": lambda count: f"[{record(count)}]",
    "values": lambda count: json.dumps([[1] * count]),
    "split": lambda count: json.dumps({"columns": names(count), "data": [[1] * count]}),
    "columns": lambda count: json.dumps({name: [1] for name in names(count)}),
}


@pytest.mark.parametrize("form", LINE_FORMS | DOCUMENTS)
def test_columns_of_a_request(client, form):
    write = (LINE_FORMS | DOCUMENTS)[form]
    assert client.post("open", write(MOST_COLUMNS)).ok().json()["predictions"][0] == [1] * MOST_COLUMNS
    reply = client.post("open", write(MOST_COLUMNS + 1))
    assert reply.status == 400 and "more than 65536" in reply.json()["error"]


@pytest.mark.parametrize("form", LINE_FORMS)
def test_columns_of_a_file(score, form):
    assert score("open", LINE_FORMS[form](MOST_COLUMNS)).stdout.splitlines()[-1].count("1.0") == MOST_COLUMNS
    done = score("open", LINE_FORMS[form](MOST_COLUMNS + 1))
    assert done.returncode == 1 and "more than 65536" in done.stderr


def test_rows_by_index(client):
    def post(count):
        return client.post("ab", json.dumps({i: {"a": i, "b": 2} for i in range(count)}))

    assert post(MOST_COLUMNS).ok().json()["predictions"] == [[i, 2] for i in range(MOST_COLUMNS)]
    reply = post(MOST_COLUMNS + 1)
    assert reply.status == 400 and "send a long table as records" in reply.json()["error"]


@pytest.mark.parametrize(
    ("before", "opening", "closing", "after"),
    [("t,id\n", "y,", "\n", "y,2\n"), ("t,id\ny,1\n", 'y,"\n', '"', ""), ("", '{"t":"y","id":"', '"}\n', "")],
    ids=["first", "last", "record"],
)
def test_the_length_of_a_row(score, before, opening, closing, after):
    filling = "x" * (LONGEST_ROW - len(opening + closing))
    assert score("text", before + opening + filling + closing + after).stdout.count("x") == len(filling)
    done = score("text", before + opening + filling + "x" + closing + after)
    assert done.returncode == 1
    assert f"line {before.count(chr(10)) + 1}: the row is longer than 16 MiB" in done.stderr


def test_a_row_without_end_is_refused(models):
    done = run_capped("score", models / "text", "/dev/zero", "--output", "-")
    assert done.returncode == 1 and "line 1" in done.stderr


def test_lines_of_title(client):
    assert client.post("ab", "Title\n" * 23 + "b,a\n2,1\n").ok().json() == {"predictions": [[1, 2]]}
    reply = client.post("ab", "Title\n" * 24 + "b,a\n2,1\n")
    assert reply.status == 400 and "first 24 rows" in reply.json()["error"]


def test_bad_lines_before_the_first_record(score, tmp_path):
    def run(count):
        return score("ab", '{"a":1}\n' * count + '{"a":1,"b":2}\n', "--rejects", tmp_path / "bad")

    assert "scored 1 rows, and set aside 23" in run(23).stderr
    done = run(24)
    assert done.returncode == 1 and "line 1: missing column 'b'" in done.stderr


def test_the_length_of_a_number(client):
    def post(length):
        return client.post("ab", "a;b\n2;" + "1,5".ljust(length, "0"))

    assert post(400).ok().json() == {"predictions": [[2, 1.5]]}
    reply = post(401)
    assert reply.status == 400 and "400 characters" in reply.json()["error"]


def test_the_depth_of_a_record(client, score):
    def lines(depth):
        return f'{{"a":1,"b":2,"other":{"[" * (depth - 1)}{"]" * (depth - 1)}}}\n' * 2

    assert client.post("ab", lines(64)).ok().json() == {"predictions": [[1, 2]] * 2}
    assert score("ab", lines(64)).stdout.count('"out_X_1":2.0') == 2
    for depth in 65, 1 << 20:
        assert "deeper than 64" in client.post("ab", lines(depth)).json()["error"]
        assert "deeper than 64" in score("ab", lines(depth)).stderr


# ---- Settings ----

FILE_NAME = 'default_model_filename: "other.onnx"'


def inspect_with(folder, name, text):
    """The folder's own model has two columns, and the one that the settings name has three."""
    (save(folder, matrix(3)) / "model.onnx").replace(folder / "other.onnx")
    (save(folder, matrix(2)) / name).write_text(text)
    return run_capped("inspect", folder, "--sample", "json")


def assert_obeyed(done):
    assert len(json.loads(done.stdout or "null")["inputs"]["X"][0]) == 3, done.stderr


def test_the_size_of_the_text_form(tmp_path):
    """With as many fields as it can hold."""
    text = f"a:[{'1,' * 524000}1] {FILE_NAME}".rjust(1 << 20)
    assert_obeyed(inspect_with(tmp_path, "config.pbtxt", text))
    assert "config.pbtxt: larger than 1024 KiB" in inspect_with(tmp_path, "config.pbtxt", text + " ").stderr


def test_the_depth_of_the_text_form(tmp_path):
    def run(depth):
        return inspect_with(tmp_path, "config.pbtxt", "a{" * depth + "}" * depth + FILE_NAME)

    assert_obeyed(run(32))
    for depth in 33, 300000:
        assert "config.pbtxt: line 1: nested deeper than 32" in run(depth).stderr


def test_the_size_of_json_settings(tmp_path, models):
    """With many keys, since each is compared with the others."""
    settings = {"labels": {f"{i:x}": 1 for i in range(6500)}, "model_file": "other.onnx"}
    text = json.dumps(settings, separators=",:").rjust(64 << 10)
    assert_obeyed(inspect_with(tmp_path, "onnxd.json", text))
    assert "onnxd.json: larger than 64 KiB" in inspect_with(tmp_path, "onnxd.json", text + " ").stderr
    for size, status, words in (64 << 10, 0, ""), ((64 << 10) + 1, 2, "larger than 64 KiB"):
        (tmp_path / "config").write_text("{}".rjust(size))
        done = run_capped("inspect", models / "ab", "--config", tmp_path / "config")
        assert done.returncode == status and words in done.stderr
    assert "invalid JSON" in inspect_with(tmp_path, "onnxd.json", '{"labels":' + "[" * 60000).stderr
