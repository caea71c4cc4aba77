import pytest
from console.browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    running = Browser(tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.evaluate("document.body.querySelectorAll('img, script, b').length") == 0
    assert chromium.evaluate("window.ran") is None
    chromium.call("Page.navigate", url="about:blank")
    assert not chromium.heard("Runtime.exceptionThrown")
    assert not [x for x in chromium.heard("Log.entryAdded") if x["entry"]["source"] == "security"]
    urls = [x["request"]["url"] for x in chromium.heard("Network.requestWillBeSent")]
    assert urls and all(url.startswith(("http://127.0.0.1:", "data:")) for url in urls), urls
