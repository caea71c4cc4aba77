"""Runs the examples of docs/clients.md as they stand there, but on the test's own ports."""

import os
import re
import subprocess
import sys

from support.paths import ROOT


def run_snippet(heading, ports, env=None):
    """What the first block of code under the heading prints. `ports` maps the page's to the daemon's."""
    text = (ROOT / "docs/clients.md").read_text()
    found = re.search(rf"^#+ {re.escape(heading)}\n.*?^```(python|sh)\n(.*?)^```", text, re.M | re.S)
    assert found, f"docs/clients.md has no example under '{heading}'"
    code = re.sub(r":(\d{4})\b", lambda port: f":{ports[int(port[1])]}", found[2])
    command = [sys.executable, "-c", code] if found[1] == "python" else ["sh", "-ec", code]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | (env or {}), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
