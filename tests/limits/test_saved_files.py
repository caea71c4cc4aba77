"""Bodies and settings as editors, shells and other programs save them: the clean result, or the cause."""

import gzip
import json
import re

import numpy as np
import pytest
from support.models import run_command
from support.protocols import PROTOCOLS

JSON_PROTOCOLS = ["columns", "rows", "protobuf-json", "v2-json"]
X = np.float32([[1, 20]])
NUMBER = r"(?<=[ \[])(\d+)(\.0)?(?=[,\]}])"

HARMLESS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF and tabs": lambda text: f"\n{json.dumps(json.loads(text), indent=chr(9))}\n".replace(
        "\n", "\r\n"
    ).encode(),
}
SPELLINGS = {"with a point": r"\1.0", "with an exponent": r"\g<1>0E-1", "quoted": r'"\1"'}
REFUSED = {
    "UTF-16": (lambda text: text.encode("utf-16"), "UTF-16"),
    "UTF-16LE without a mark": (lambda text: text.encode("utf-16-le"), "UTF-16"),
    "UTF-16BE without a mark": (lambda text: text.encode("utf-16-be"), "UTF-16"),
    "gzip without its header": (lambda text: gzip.compress(text.encode()), "Content-Encoding: gzip"),
    "a comment": (lambda text: f"// saved\n{text}".encode(), "// saved"),
    "single quotes": (lambda text: text.replace('"', "'").encode(), "double quotes"),
}


def send_saved(caller, protocol, save):
    message = PROTOCOLS[protocol].encode("plus", {"x": X})
    clean, message.body = message.body, save(message.body.decode())
    assert message.body != clean
    return caller.send(message)


def assert_clean_result(protocol, answer):
    assert answer.status == 200, answer.error
    assert PROTOCOLS[protocol].decode(answer, ["y"])["y"].tolist() == [[2, 21]]


@pytest.mark.parametrize("protocol", JSON_PROTOCOLS)
def test_harmless_habits(caller, protocol):
    for save in HARMLESS.values():
        assert_clean_result(protocol, send_saved(caller, protocol, save))


@pytest.mark.parametrize("protocol", JSON_PROTOCOLS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_number_spelt_another_way(caller, protocol, spelling):
    """Sizes and type numbers too. The space at the end keeps a body different whose numbers have points."""
    answer = send_saved(
        caller, protocol, lambda text: re.sub(NUMBER, SPELLINGS[spelling], text).encode() + b" "
    )
    assert_clean_result(protocol, answer)


@pytest.mark.parametrize("protocol", JSON_PROTOCOLS)
def test_what_is_not_json_is_named(caller, protocol):
    for save, cause in REFUSED.values():
        answer = send_saved(caller, protocol, save)
        assert answer.status == 400 and cause in answer.error


@pytest.mark.parametrize("protocol", ["columns", "rows", "v2-json"])
def test_text_in_a_windows_code_page_is_named(caller, protocol):
    def send(encoding):
        message = PROTOCOLS[protocol].encode("echo_string", {"x": np.array(["Zürich"], object)})
        message.body = json.dumps(json.loads(message.body), ensure_ascii=False).encode(encoding)
        return caller.send(message)

    assert "Zürich" in send("utf-8").body.decode()
    answer = send("cp1252")
    assert answer.status == 400 and "not UTF-8" in answer.error


def threads_set_by(config, repository, content):
    config.write_bytes(content)
    report = run_command("bench", repository / "plus.onnx", "--runs", 1, "--json", "--config", config)
    return json.loads(report)["threads"]


@pytest.mark.parametrize("number", ["3.0", "30e-1", '"3"'])
def test_a_config_from_windows(tmp_path, repository, number):
    content = f'{{\r\n\t"threads": {number}\r\n}}\r\n'.encode("utf-8-sig")
    assert threads_set_by(tmp_path / "c.json", repository, content) == 3
