"""What `onnxd score` does with files: their columns, bad rows, parts and interruptions."""

import csv
import os
import pty
import signal
import subprocess

import pytest
from support.daemon import wait_until
from support.paths import BINARY

from tables.models import score, scored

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
        (("-", "-"), b'a,b,c\n1,2,3\n1,2,"' + b"x" * (20 << 20), "line 3: the row is longer than 16 MiB"),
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
