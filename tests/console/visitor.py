"""What a person does on the console's page, with only a keyboard."""

import json
import os
import subprocess

from console.browser import CONTROL
from support.daemon import wait_until

KEY = "sesame"
# For a page, a shell and JSON alike. The emoji is one code point and two units of UTF-16.
HOSTILE = "<img src=x onerror=window.ran=1> '😀' \"$(false)\" \\ `x`"


def log_in(browser, daemon):
    browser.open(daemon.url)
    browser.wait_until_shown("#key")
    browser.type(KEY)
    browser.press("Enter")


def choose(browser, name):
    browser.wait_until_shown("#models")
    browser.tab_to(f"it.matches('nav button') && it.firstChild.textContent == {json.dumps(name)}")
    browser.press("Enter")
    assert browser.text("#name") == name


def press_button(browser, title):
    browser.tab_to(f"it.matches('button') && it.textContent == {json.dumps(title)}")
    browser.press("Enter")


def open_view(browser, title):
    browser.wait_until_shown("#send")
    if browser.text("#views [aria-pressed=true]") != title:
        press_button(browser, title)


def visit(browser, daemon, name, view):
    """The view must be the one that opens by itself."""
    log_in(browser, daemon)
    choose(browser, name)
    browser.wait_until_shown("#send")
    assert browser.text("#views [aria-pressed=true]") == view


def fill(browser, field, text):
    browser.tab_to(f"it.id == '{field}'")
    browser.type(text)


def await_reply(browser, status=200):
    browser.wait_for_text("#outcome", " in ")
    assert browser.text("#outcome").startswith(f"{status} in "), browser.text("#remark")
    assert fits_a_phone(browser)


def submit(browser, status=200):
    browser.tab_to("it.matches('#workbench *')")
    browser.press("Enter", CONTROL)
    await_reply(browser, status)


def drop(browser, path, status=200):
    browser.evaluate("document.querySelector('#outcome').textContent = ''")
    browser.drop(path)
    await_reply(browser, status)


def fits_a_phone(browser):
    browser.resize(360, 800)
    fits = browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    browser.resize(1200, 800)
    return fits


def curl_output(browser, folder=None, **variables):
    line, environment = browser.text("#curl"), {"PATH": os.environ["PATH"], "API_KEY": KEY} | variables
    assert KEY not in line
    command = ["sh", "-c", f"{line} --silent --show-error --fail"]
    return subprocess.check_output(command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, text=True)


def download(browser, title, path):
    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(path.parent))
    press_button(browser, title)
    wait_until(lambda: path.exists() and path.stat().st_size, path.name)
    return path.read_text()
