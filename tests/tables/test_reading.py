"""Files as people save them, through both the daemon and `onnxd score`."""

import json
import math

import pytest

from tables.models import score

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
NAN = math.nan
PEOPLE = [[[30], 1200.5, "Köln"], [[41], -0.25, "NA"]]
ROWS = [[1, 2, 3], [4, 5, 6]]

GOOD = [
    ("people", "age,income,city\n30,1200.5,Köln\n41,-0.25,NA\n", PEOPLE),
    ("people", "\ufeffage,income,city\r\n30,1200.5,Köln\r\n41,-0.25,NA", PEOPLE),
    ("people", "age,income,city\r30,1200.5,Köln\r41,-0.25,NA\r", PEOPLE),
    ("people", ",id, CITY ,Income,age\n0,a,Köln,1200.5,30\n1,b,NA,-.25,41.0\n", PEOPLE),
    ("people", "age;income;city\n30;1.200,5;Köln\n41;-0,25;NA\n", PEOPLE),
    ("people", "sep=;\nage;income;city\n30;1\u202f200,5;Köln\n41;\u22120,25;NA\n", PEOPLE),
    ("people", "age\tincome\tcity\n30\t1,200.5\tKöln\n41\t-2.5E-1\tNA\n", PEOPLE),
    ("people", '"age","income","city"\n"30","1200,5","Köln"\n"41","-0,25","NA"\n', PEOPLE),
    ("people", "age, income, city\n30, 1200.5, Köln\n41, -0.25, NA\n", PEOPLE),
    ("people", "By age,,\nYear,2024,\n\nage,income,city\n30,1200.5,Köln\n,,\n \n41,-0.25,NA\n\n", PEOPLE),
    ("people", "age,income,city\n30,1200.5,Köln,\n41,-0.25,NA,\n", PEOPLE),
    ("people", "30,1200.5,Köln\n41,-0.25,NA\n", PEOPLE),
    ("people", "30,1,city\n", [[[30], 1, "city"]]),
    (
        "people",
        'age,income,city\n1,,"a,""b""\r\nc"\n2,NA, 5" nail\n',
        [[[1], NAN, 'a,"b"\r\nc'], [[2], NAN, ' 5" nail']],
    ),
    ("people", "age,income,city\n9007199254740993,null,\n", [[[9007199254740993], NAN, ""]]),
    (
        "people",
        '{"age":30,"income":1200.5,"city":"K\\u00f6ln"}\n\n{"City":"NA","age":41,"income":"-0.25"}',
        PEOPLE,
    ),
    ("abc", "c,a,b\n3,1,2\n6,4,5\n", ROWS),
    ("abc", 'a,b,c\n"1,200",0.5,True\n', [[1200, 0.5, 1]]),
    ("abc", "a;b;c\n1,200;0,5;NaN\n", [[1.2, 0.5, NAN]]),
    ("abc", "a;b;c\n1.200;0,5;-inf\n", [[1200, 0.5, -math.inf]]),
    ("abc", "a,b,c\n1.200,+2,007\n", [[1.2, 2, 7]]),
    ("named", 'D E,a,"b, c"\n3,1,2\n6,4,5\n', ROWS),
    ("nameless", "1,2,3\n4,5,6\n", ROWS),
    ("nameless", "1,5;2,5;3\n", [[1.5, 2.5, 3]]),
    ("nameless", "NA,NA,NA\n0,1,2\n", [[NAN] * 3, [0, 1, 2]]),
    ("nameless", ",0,1,2\n0,1,2,3\n1,4,5,6\n", ROWS),
    ("in_order", "Title\n,x,y,z\n0,1,2,3\n1,4,5,6\n", ROWS),
    ("in_order", '{"x":1,"y":2,"z":3}\n{"z":6,"y":5,"x":4}\n', ROWS),
    ("open", "p,q\n1,2\n", [[1, 2]]),
    ("open", "1,2,3,4\n", [[1, 2, 3, 4]]),
    ("single", 'x\n1,5\n""\n\n2\n', [1.5, NAN, 2]),
    ("cased", "A,Width (cm),a\n2,3,1\n", [[1, 2, 3]]),
    ("optional", "x,bonus,id\n1,2,3\n", [[1, 2]]),
    ("abc", "a,b,c\n", []),
    ("in_order", "[m],[kg],[s]\n1,2,3\n4,5,6\n", ROWS),
    ("abc", "a,b,c\n1,2,3\n,,\n4,5,6\n", ROWS),
    ("abc", "a,b,c\n1,,3\n\nNA,,\n,,\n,,\n", [[1, NAN, 3], [NAN] * 3]),
    ("abc", "id,a,b,c\nx,1,,3\n,,,\ny,,,\n", [[1, NAN, 3], [NAN] * 3]),
    ("colours", "Paints, March\n\nid,colour\n1,red\n", [[1, 0]]),
    ("latin", "\ufeffcity,age,income\nKöln,30,1200.5\nNA,41,-0.25\n", PEOPLE),
    ("latin", "city,age,income\nKöln,30,1200.5\nNA,41,-0.25\n".encode("cp1252"), PEOPLE),
    ("latin", '{"age":30,"income":1200.5,"city":"Köln"}\n' * 2, PEOPLE[:1] * 2),
    ("abc", "firm,a,b,c\nTotal,1,2,3\nShell,4,5,6\n", ROWS),
]

BAD = [
    (
        "people",
        "age,incme,city\n1,2,x\n",
        ["missing column 'income'", "'incme' meant", "'age', 'incme', 'city'"],
    ),
    ("people", "age,income,city\n1,2,x\n,2,x\n", ["line 3", "column 'age'", "missing"]),
    ("people", "age,income,city\n1.5,2,x\n", ["line 2", "column 'age'", "whole number"]),
    (
        "people",
        'age,income,city\n1,2,"x\ny"\n1,2 kg,x\n',
        ["line 4", "column 'income'", "'2 kg' is not a number"],
    ),
    ("people", "age,income,city\n1,2,x\n1,2,5,x\n", ["line 3", "4 cells"]),
    ("people", "age,income,city\n1,2,x\n1,2\n", ["line 3", "2 cells"]),
    ("people", 'age,income,city\n1,2,"x\n1,2,y\n', ["line 2", "never closed"]),
    ("people", 'age,income,city\n1,2,"x"y\n', ["line 2", "closing quote"]),
    ("people", "age,income,city,age\n1,2,x,3\n", ["'age' appears twice"]),
    ("people", "Age,income,city,AGE\n1,2,x,3\n", ["both 'Age' and 'AGE'"]),
    ("people", "age,income,city\n1,2,Köln\n".encode("latin1"), ["line 2", "not UTF-8", "--encoding"]),
    ("people", "age,income,city\n1,2,x\n".encode("utf-16"), ["not UTF-8", "--encoding"]),
    ("people", "age,income,city\n1,2,x\n".encode("utf-16-le"), ["not UTF-8", "--encoding"]),
    (
        "people",
        '{"age":1,"income":2,"city":"x"}\n{"age":1,"city":"x"}\n',
        ["line 2", "missing column 'income'"],
    ),
    (
        "people",
        '{"age":1,"income":2,"city":"x"}\n{"age":1,\n"city":"x"}\n',
        ["line 2", "does not end on its line"],
    ),
    (
        "people",
        '{"age":1,"income":2,"city":"x"}\n{"age":null,"income":2,"city":"x"}',
        ["line 2", "column 'age'"],
    ),
    ("abc", 'a,b,c\n1,"1,200",3\n', ["line 2", "column 'b'", "may be 1200 or 1.200", "--decimal"]),
    ("abc", "a;b;c\n1;1.200;3\n", ["line 2", "column 'b'", "--decimal"]),
    ("abc", "a;b;c\n1,5;1.200;0.5\n", ["column 'b'", "--decimal"]),
    ("abc", 'a,b,c\n1,"1,2,3",3\n', ["not a number"]),
    ("abc", "1,2,3\na,b,c\n4,5,6\n", ["line 2", "'a' is not a number"]),
    ("open", "1,2\np,q\n4,5\n", ["line 2", "'p' is not a number"]),
    ("single", "1\nx\n2\n", ["line 1 looks like a row"]),
    ("abc", "id,a,b,c\nx,1,2,3\nTotal,1,2,3\n\n", ["line 3", "looks like a sum"]),
    ("abc", "x,y,z\n1,2,3\n", ["missing column 'a'"]),
    ("nameless", "a,b,c\n1,2,3\n", ['"columns"', "--columns in-order"]),
    ("nameless", '{"a":1,"b":2,"c":3}\n', ['"columns"', "--columns in-order"]),
    ("nameless", "7,1,2,3\n", ["4 values", "takes 3"]),
    ("nameless", "0,1,2\n4,5,6\n", ["line 1", "--header"]),
    ("in_order", "id,x,y,z\n7,1,2,3\n", ["4 columns", "takes 3"]),
    ("in_order", ",x,y\n0,1,2\n", ["2 columns", "takes 3"]),
    ("in_order", "1,oops,3\n4,5,6\n", ["line 1", "column 2", "'oops'"]),
    ("optional", "x,bonsu\n1,2\n", ["'bonus'", "'bonsu'"]),
    ("colours", "shade\nred\n", ["--header", "--columns"]),
    ("colours", "kind,value\nsize,red\ncolour,blue\nsize,red\n", ["line 1 may be the header", "--columns"]),
    ("abc", "a,b,c\n1,2,3\n,,\n4,,6\n", ["line 3", "values are all missing", "write NA"]),
    ("nameless", ",,\n4,,6\n", ["line 1", "values are all missing"]),
    ("nameless", "1,2,3,\n4,5,6,\n", ["4 values", "separator at their end"]),
    ("abc", b"PK\3\4\24\0\6\0", ["workbook", "saved as CSV"]),
]


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def flat(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for item in value for leaf in flat(item)]
    return [None if value != value else value]


@pytest.mark.parametrize(("model", "text", "rows"), GOOD)
def test_is_read(client, repository, model, text, rows):
    predictions = client.post(model, as_bytes(text), FORM).ok().json()["predictions"]
    assert list(map(flat, predictions)) == list(map(flat, rows))


@pytest.mark.parametrize(("model", "text", "rows"), GOOD)
def test_is_scored(repository, tmp_path, model, text, rows):
    done = score(repository / model, "-", tmp_path / "out.jsonl", stdin=as_bytes(text))
    assert done.returncode == 0, done.stderr
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [[v for k, v in record.items() if k.startswith(("out_", "hot_"))] for record in records] == list(
        map(flat, rows)
    )


@pytest.mark.parametrize(("model", "text", "words"), BAD)
def test_is_refused_with_the_cause(client, repository, tmp_path, model, text, words):
    reply = client.post(model, as_bytes(text), FORM)
    done = score(repository / model, "-", tmp_path / "out", stdin=as_bytes(text))
    assert (reply.status, done.returncode) == (400, 1)
    for message in (reply.json()["error"], done.stderr):
        assert all(word in message for word in words), message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16be", "windows-1252", "latin1"])
@pytest.mark.parametrize(
    "text",
    ["age,income,city\n" + "1,2,Köln\n" * 40000, '{"age":1,"income":2,"city":"Köln"}\n' * 2],
    ids=["csv", "lines"],
)
def test_a_named_encoding(client, repository, encoding, text):
    reply = client.post(
        "people", text.encode(encoding), {"Content-Type": f'text/plain; Charset="{encoding}"'}
    )
    assert [row["out_city"] for row in reply.ok().json()["predictions"]] == ["Köln"] * text.count("ö")
    done = score(repository / "people", "-", "-", "--encoding", encoding, stdin=text.encode(encoding))
    assert done.stdout.decode().count("Köln") == 2 * text.count("ö")


@pytest.mark.parametrize(
    ("model", "text", "flags", "last"),
    [
        ("abc", "a;b;c\n1;1,200;3\n", ["--decimal", "comma"], "1;1,200;3;1,0;1,2;3,0"),
        ("abc", "a;b;c\n1;1,200;3\n", ["--decimal", "point"], "1;1,200;3;1.0;1200.0;3.0"),
        ("nameless", "2,0,1\n6,4,5\n", ["--header", "on"], "6,4,5,4.0,5.0,6.0"),
        ("nameless", "0,1,2\n0,1,2\n", ["--header", "off"], "0,1,2,0.0,1.0,2.0\n0,1,2,0.0,1.0,2.0"),
        ("nameless", "c,b,a\n3,2,1\n", ["--columns", "a,b,c"], "3,2,1,1.0,2.0,3.0"),
        ("nameless", "c,b,a\n3,2,1\n", ["--columns", "in-order"], "3,2,1,3.0,2.0,1.0"),
        ("colours", "shade\nred\n", ["--columns", "shade"], "red,1.0,0.0"),
    ],
)
def test_a_setting_settles_it(repository, model, text, flags, last):
    done = score(repository / model, "-", "-", *flags, stdin=text.encode())
    assert done.stdout.decode().endswith(last + "\n"), done.stderr
