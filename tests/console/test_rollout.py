"""The plots of a roll-out."""

import json
from urllib.parse import quote

import pytest
from console.visitor import choose, fits_a_phone
from support.daemon import Daemon

from server import samples

pytestmark = pytest.mark.browser
NAME = '<b>"m"\\'


def scaling(factor):
    return samples.parse(
        f"g (float[N, 2] x) => (float[N, 2] y) <float[2] c = {{1.0, {factor}}}> {{ y = Mul(x, c) }}"
    )


def test_shares_of_traffic_and_a_shadow_s_differences(browser, tmp_path):
    for version, factor in ((1, 1.0), (2, 1.0), (3, 1.25)):
        samples.put(tmp_path / NAME / str(version) / "model.onnx", scaling(factor))
    (tmp_path / NAME / "onnxd.json").write_text(json.dumps({"traffic": {"1": 80, "2": 20}, "shadow": 3}))
    samples.put(tmp_path / "alone.onnx", scaling(1.0))
    with Daemon("--models", tmp_path, "--threads", 2) as daemon:
        browser.open(daemon.url)
        choose(browser, NAME)
        browser.wait_until_shown("#traffic")
        assert browser.each("#shares li") == ["v180%", "v220%", "v30%"]

        answered = []
        for row in (
            [4, 0],
            [8, 2],
            [8, 2],
            [9, 8],
        ):  # differences of 0, 1/16, 1/16, and 1/5 with another class
            answered.append(
                daemon.client.post(quote(NAME, safe=""), {"instances": [row]}).ok().headers["X-Model-Version"]
            )
            browser.wait_for_text("#differences", f"v3: {len(answered)} compared")
        assert "1 with another class" in browser.text("#differences")
        columns = dict(browser.each(".columns li", "[it.lastChild.textContent, +it.firstChild.textContent]"))
        assert {bound: count for bound, count in columns.items() if count} == {"0": 1, "≤0.1": 2, "≤1": 1}
        browser.wait_for_text("#shares", "4 requests")
        assert browser.each("#shares li")[3:] == [f"v{v}{25 * answered.count(v)}%" for v in "123"]
        assert fits_a_phone(browser)

        choose(browser, "alone")
        browser.wait_for_text("#rate span.first", "all 0")
        assert browser.each("#traffic, #shadow", "it.hidden") == [True, True]
