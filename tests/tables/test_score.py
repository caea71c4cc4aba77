"""What `onnxd score` does with files: their columns, bad rows, parts and interruptions."""

import csv
import json
import os
import pty
import signal
import subprocess

import pytest
from support.daemon import wait_until
from support.paths import BINARY

from tables.models import matrix, save, score, scored

HEADER = "id,age,income,city\n"


def long_file(path, rows=30000, bad=()):
    """Several chunks. Every seventh row has a line end inside quotes."""
    lines = [
        f"{i},{'?' if i in bad else i},{i}.5," + ('"x\n1,2,3,y"' if i % 7 == 0 else "plain") + "\n"
        for i in range(rows)
    ]
    path.write_text(HEADER + "".join(lines))
    return lines


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_bad_row_stops_it_and_leaves_the_old_output(repository, tmp_path):
    lines = long_file(tmp_path / "in.csv", bad={25000, 29000})
    (tmp_path / "out.csv").write_text("old")
    done = score(repository / "people", tmp_path / "in.csv", tmp_path / "out.csv")
    line = 2 + "".join(lines[:25000]).count("\n")
    assert done.returncode == 1 and f"in.csv: line {line}: column 'age': '?'" in done.stderr
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "out.csv"}


def test_rejects_are_set_aside_as_they_were(repository, tmp_path):
    bad = {0, 7, *range(9000, 14000), 29999}
    lines = long_file(tmp_path / "in.csv", bad=bad)
    done = score(
        repository / "people", tmp_path / "in.csv", tmp_path / "out.csv", "--rejects", tmp_path / "bad.csv"
    )
    assert done.returncode == 0 and f"scored {30000 - len(bad)} rows, and set aside {len(bad)}" in done.stderr
    assert (tmp_path / "bad.csv").read_text() == HEADER + "".join(lines[i] for i in sorted(bad))
    good = [str(i) for i in range(30000) if i not in bad]
    assert [(row["id"], row["out_age"]) for row in rows_of(tmp_path / "out.csv")] == list(
        zip(good, good, strict=True)
    )


def test_a_row_that_the_model_refuses_is_found(repository, tmp_path):
    text = b"colour\n" + b"red\n" * 3000 + b"green\n\nblue\npink"
    done = score(repository / "colours", "-", tmp_path / "out.csv", stdin=text)
    assert done.returncode == 1 and "line 3002" in done.stderr
    done = score(repository / "colours", "-", "-", "--rejects", tmp_path / "bad.csv", stdin=text)
    assert done.stdout == b"colour,hot_0,hot_1\n" + b"red,1.0,0.0\n" * 3000 + b"blue,0.0,1.0\n"
    assert (tmp_path / "bad.csv").read_text() == "colour\ngreen\npink\n"


def test_it_fails_if_every_row_is_rejected(repository, tmp_path):
    done = score(
        repository / "abc", "-", tmp_path / "out", "--rejects", tmp_path / "bad", stdin=b"a,b,c\n1,2,x\n"
    )
    assert done.returncode == 1 and [path.name for path in tmp_path.iterdir()] == ["bad"]


@pytest.mark.parametrize(("rows", "parts"), [(30000, 3), (2, 5)])
def test_parts_hold_each_row_once_and_in_order(repository, tmp_path, rows, parts):
    long_file(tmp_path / "in.csv", rows)
    shares = [
        rows_of(
            scored(repository / "people", tmp_path / "in.csv", tmp_path / "out.csv", "--part", f"{k}/{parts}")
        )
        for k in range(parts)
    ]
    assert [row["out_age"] for share in shares for row in share] == list(map(str, range(rows)))
    assert max(map(len, shares)) <= 1.2 * rows / parts + 1


def test_formulas_stay_text_and_numbers_stay_as_they_are(repository):
    text = b"=id,age,income,city,out_age\n-5,-5,+1e3,@x,-1.50\n+cmd,1,2, =a,x;=b\n"
    assert score(repository / "people", "-", "-", stdin=text).stdout.decode().splitlines() == [
        "'=id,age,income,city,out_age,predicted_out_age,out_income,out_city",
        "-5,-5,+1e3,'@x,-1.50,-5,1000.0,'@x",
        "'+cmd,1,2,' =a,\"x;=b\",1,2.0,' =a",
    ]


def test_records_keep_their_other_keys(repository, tmp_path):
    text = b'{"x":1,"id":[1,"a"]}\n{"X":2}\n{"x":3,"new":4}\n'
    last = score(repository / "single", "-", "-", stdin=text).stdout.splitlines()[-1]
    assert last == b'{"x":3,"new":4,"out_x":3.0}'
    done = score(repository / "single", "-", tmp_path / "out.csv", "--rejects", tmp_path / "bad", stdin=text)
    assert "line 3: 'new' is not in the first record" in done.stderr
    assert (tmp_path / "out.csv").read_text() == 'x,id,out_x\n1,"[1,""a""]",1.0\n2,,2.0\n'


def test_a_later_key_takes_no_other_s_place(repository, tmp_path):
    for model, text, output, kept in [
        ("single", b'{"x":1}\n{"x":2,"X":9}\n', "out.csv", 2),
        ("abc", b'{"a":1,"b":2,"c":3}\n{"a":1,"b":2,"c":3,"out_X_0":7}\n', "out.jsonl", 1),
    ]:
        done = score(repository / model, "-", tmp_path / output, "--rejects", tmp_path / "bad", stdin=text)
        assert "set aside line 2" in done.stderr and "is not in the first record" in done.stderr
        assert len((tmp_path / output).read_text().splitlines()) == kept
        assert (tmp_path / "bad").read_bytes() == text.splitlines(keepends=True)[1]


def test_a_long_whole_number_keeps_its_digits_among_decimal_commas(repository, tmp_path):
    score(
        repository / "people", "-", tmp_path / "out.jsonl", stdin=b"age;income;city\n9007199254740993;1,5;x"
    )
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert (record["age"], record["income"]) == (9007199254740993, 1.5)


def test_mended_rejects_are_scored_with_the_same_settings(repository, tmp_path):
    text, bad = "age,income,city\n1,2,Bern\n?,2,Köln\n".encode("cp1252"), tmp_path / "bad.csv"
    score(repository / "latin", "-", "-", "--rejects", bad, stdin=text)
    done = score(repository / "latin", "-", "-", stdin=bad.read_bytes().replace(b"?", b"3"))
    assert done.stdout.decode().splitlines()[1] == "3,2,Köln,3,2.0,Köln"


def test_names_in_a_windows_code_page_are_refused(tmp_path):
    (save(tmp_path, matrix(2)) / "onnxd.json").write_bytes('{"columns": ["größe", "b"]}'.encode("cp1252"))
    assert '"columns" is not UTF-8' in score(tmp_path, "-", "-", stdin="größe,b\n1,2\n".encode()).stderr


@pytest.mark.parametrize("blanks", [1, 5000, 900000])
def test_the_last_row_is_known_wherever_the_chunks_end(repository, blanks):
    text = b"id,a,b,c\n" + b"x,1,2,3\n" * 2047 + b"Total,1,2,3\n" + b",,,\n" * blanks
    assert "line 2049: 'Total'" in score(repository / "abc", "-", "-", stdin=text).stderr
    done = score(repository / "abc", "-", "-", stdin=b"a,b,c\n1,,3\n" + b",,\n" * blanks)
    assert (done.stdout.splitlines()[1:], done.stderr) == ([b"1,,3,1.0,,3.0"], "")


def test_empty_rows_among_the_others_are_counted(repository):
    done = score(repository / "abc", "-", "-", stdin=b"a,b,c\n1,2,3\n,,\n\n,,\n4,5,6\n,,\n")
    assert len(done.stdout.splitlines()) == 3 and "passed over 2 rows" in done.stderr


def test_an_output_that_fails_leaves_the_old_rejects(repository, tmp_path):
    (tmp_path / "bad").write_text("old")
    done = score(repository / "abc", "-", "/dev/full", "--rejects", tmp_path / "bad", stdin=b"1,2,3\n")
    assert "No space" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_reader_that_leaves_early_leaves_no_draft(repository, tmp_path):
    long_file(tmp_path / "in.csv")
    command = [BINARY, "score", repository / "people", "in.csv", "--output", "-", "--rejects", "bad"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
    assert process.returncode and [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_model_of_one_row_at_a_time(repository):
    done = score(repository / "one_row", "-", "-", stdin=b"1,2,3\n4,5,6\n")
    assert done.stdout == b"1,2,3,1.0,2.0,3.0\n4,5,6,4.0,5.0,6.0\n"


def test_refusals(repository, tmp_path):
    source, model = tmp_path / "in.csv", repository / "abc"
    source.write_text("1,2,3\n")
    (tmp_path / "link.csv").symlink_to(source)
    for arguments, stdin, words in [
        ((source, tmp_path / "link.csv"), None, "different files"),
        ((source, tmp_path / "o", "--rejects", f"{tmp_path}/./o"), None, "different files"),
        ((source, "-", "--part", "2/2"), None, "from 0"),
        (("-", "-", "--part", "0/2"), b"1,2,3", "needs a file"),
        ((source, "-", "--encoding", "ascii//IGNORE"), None, "unknown encoding"),
        ((source, "/dev/full"), None, "No space"),
        (("-", "-"), b"", "empty"),
        (("-", "-"), b'[{"a": 1}]', "lines=True"),
        ((source, "-", "--rejects", "/dev/stdout"), None, "different files"),
        ((source, tmp_path / "o.parquet"), None, "plain .csv"),
        (("-", "-"), b"a,b,c\n1,2,\x1b[2J\xc2\x9b\n", r"'\u001b[2J\u009b' is not a number"),
    ]:
        done = score(model, *arguments, stdin=stdin)
        assert done.returncode and words in done.stderr, done.stderr
    assert source.read_text() == "1,2,3\n"


def test_a_signal_leaves_nothing_behind(repository, tmp_path):
    with subprocess.Popen(
        [BINARY, "score", repository / "abc", "-", "--output", tmp_path / "out.csv"], stdin=subprocess.PIPE
    ) as process:
        process.stdin.write((b"1,2," + b"0" * 100 + b"\n") * 30000)
        process.stdin.flush()
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        assert not (tmp_path / "out.csv").exists()
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_progress(repository, tmp_path):
    long_file(tmp_path / "in.csv", 10)
    screen, terminal = pty.openpty()
    command = [BINARY, "score", repository / "people", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]
    subprocess.run(command, stderr=terminal, check=True)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"100%" in shown and b"scored 10 rows" in shown
