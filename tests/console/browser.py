"""Headless Chromium, driven over its DevTools pipe. It can reach nothing but 127.0.0.1."""

import json
import os
import select
import subprocess

from support.daemon import PATIENCE, wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot start as root, or in most containers, with one
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27}
CONTROL = 2


class Browser:
    def __init__(self, profile):
        program = os.environ.get("CHROMIUM", "chromium")
        on_3_and_4 = 'exec "$@" 3<&0 4>&1 </dev/null >&2'
        command = ["sh", "-c", on_3_and_4, "sh", program, *FLAGS, f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread, self.count, self.session, self.events = b"", 0, {}, []

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            data = self.process.stdout.read(1 << 20)
            assert data, "Chromium ended"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **parameters):
        self.count += 1
        message = {"id": self.count, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.count:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, url):
        if not self.session:
            target = self.call("Target.createTarget", url="about:blank")
            self.session = self.call("Target.attachToTarget", flatten=True, **target)
            for domain in ("Page", "Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
            self.call("Emulation.setFocusEmulationEnabled", enabled=True)
            self.resize(1200, 800)
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.call("Page.navigate", url=url)
        self.wait("location.protocol == 'http:' && document.readyState == 'complete'")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait(self, expression):
        return wait_until(lambda: self.evaluate(expression), expression)

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def each(self, selector, expression="it.textContent"):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})"
        )

    def wait_for_text(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text} in {selector}")

    def wait_until_shown(self, selector):
        self.wait(f"document.querySelector({json.dumps(selector)})?.checkVisibility()")

    def press(self, key, modifiers=0):
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key], "modifiers": modifiers}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" if key == "Enter" else "", **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def tab_to(self, condition):
        """Presses Tab until `condition` holds of `it`, the element that has the focus."""
        for _ in range(100):
            if self.evaluate(f"(it => it != document.body && {condition})(document.activeElement)"):
                return
            self.press("Tab")
        raise AssertionError(f"Tab never reached {condition}")

    def type(self, text):
        """Replaces the text of the field that has the focus."""
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def drop(self, path):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for stage in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=stage, x=100, y=100, data=data)

    def pick(self, selector, path):
        """As the dialog of a file input does."""
        found = self.call("Runtime.evaluate", expression=f"document.querySelector({json.dumps(selector)})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=found["result"]["objectId"])

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def close(self):
        self.process.stdin.close()  # which tells it to quit
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()
