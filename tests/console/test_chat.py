"""The views of language models."""

import json

import pytest
from console.visitor import HOSTILE, KEY, curl_output, fill, open_view, press_button, submit, visit
from support.daemon import Daemon
from support.decoders import Form, write_decoder

pytestmark = pytest.mark.browser
TYPED = f"{HOSTILE}\nand a second line"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    write_decoder(root / "talker", Form())
    write_decoder(root / "plain", Form(), template=None)
    endless = write_decoder(root / "endless", Form(context=65536))
    (endless / "generation_config.json").write_text("{}")
    (endless / "tokenizer_config.json").write_text("{}")
    with Daemon("--models", root, "--api-keys", KEY, "--threads", 1) as running:
        running.client = running.connect(**{"X-API-Key": KEY})
        yield running


def whole_choice(daemon, path, **body):
    return daemon.client.request("POST", path, body | {"max_tokens": 24}).ok().json()["choices"][0]


def streamed_choices(browser):
    *events, last = (line.removeprefix("data: ") for line in curl_output(browser).split("\n") if line)
    assert last == "[DONE]"
    return [json.loads(event)["choices"][0] for event in events]


def test_a_conversation(browser, daemon):
    visit(browser, daemon, "talker", "Chat")
    fill(browser, "system", "Be brief.")
    fill(browser, "length", "24")
    messages = [{"role": "system", "content": "Be brief."}]
    for text in (TYPED, "Why?"):
        fill(browser, "message", text)
        submit(browser)
        messages.append({"role": "user", "content": text})
        reply = whole_choice(daemon, "/v1/chat/completions", model="talker", messages=messages)["message"][
            "content"
        ]
        messages.append({"role": "assistant", "content": reply})
        assert reply and browser.each(".turn") == [message["content"] for message in messages[1:]]
        assert "".join(x["delta"].get("content") or "" for x in streamed_choices(browser)) == reply

    fill(browser, "message", "long " * 200)
    submit(browser, 400)
    assert "512" in browser.text("#remark") and len(browser.each(".turn")) == 4
    assert browser.each("#message", "it.value") == ["long " * 200]
    press_button(browser, "New chat")
    assert not browser.each(".turn") and "Why?" not in browser.text("#curl")


def test_a_model_without_a_template_continues_a_text(browser, daemon):
    visit(browser, daemon, "plain", "Chat")
    fill(browser, "message", "Hello")
    submit(browser, 400)
    assert "no chat template" in browser.text("#remark")
    open_view(browser, "Completion")
    fill(browser, "prompt", TYPED)
    fill(browser, "length", "24")
    submit(browser)
    text = whole_choice(daemon, "/v1/completions", model="plain", prompt=TYPED)["text"]
    assert text and browser.each(".turn") == [TYPED + text]
    assert "".join(x["text"] for x in streamed_choices(browser)) == text


def test_a_stream_shows_as_it_comes_and_can_be_stopped(browser, daemon):
    visit(browser, daemon, "endless", "Chat")
    fill(browser, "length", "60000")
    fill(browser, "message", "Go on")
    press_button(browser, "Send")
    browser.wait("document.querySelector('.assistant')?.textContent")
    assert browser.text("#send") == "Stop"
    browser.press("Enter")
    assert browser.text("#outcome") == "stopped" and browser.text("#send") == "Send"
    daemon.wait_until(lambda: daemon.client.metric("onnxd_request_memory_bytes") < 1 << 20)
    assert 0 < daemon.client.metric("onnxd_generated_tokens_total", model="endless") < 60000
    assert browser.text(".assistant") and browser.text("#remark") == ""

    browser.press("Enter")
    browser.wait_for_text("#outcome", "streaming")
    browser.press("Escape")
    assert browser.text("#outcome") == "stopped" and len(browser.each(".turn")) == 2
