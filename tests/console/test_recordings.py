"""The view of speech models."""

import json

import pytest
from console.visitor import HOSTILE, KEY, curl_output, drop, fill, submit, visit
from speech.forms import TOYS
from speech.reference import melody, recording
from speech.tiny import write_toy
from support.daemon import Daemon

pytestmark = pytest.mark.browser


def test_a_recording_s_segments(browser, tmp_path):
    path, name = tmp_path / f"{HOSTILE};type=a,b.wav", "@it's;type=a"
    path.write_bytes(recording(melody(13)))
    write_toy(tmp_path / name, TOYS["scripted"], ".")
    with Daemon(tmp_path / name, "--api-keys", KEY, "--timeout-ms", 0) as daemon:
        visit(browser, daemon, name, "Recording")
        fill(browser, "language", "de")
        drop(browser, path)
        assert browser.each("#result dt") == ["0:00.5 to 0:02.5", "0:03.0 to 0:12.0"]
        assert browser.each("#result dd") == ["a<b&\n\nc", "x-->y."]
        assert "Length 0:13.0, text in german." in browser.text("#result")
        segments = json.loads(curl_output(browser, tmp_path))["segments"]
        assert [segment["text"].strip() for segment in segments] == browser.each("#result dd")

        browser.each("#translate", "it.click()")
        submit(browser)
        assert "text in english" in browser.text("#result")
        assert json.loads(curl_output(browser, tmp_path))["task"] == "translate"
        fill(browser, "language", "<b>elvish")
        browser.each("#translate", "it.click()")
        submit(browser, 400)
        assert "<b>elvish" in browser.text("#remark")
