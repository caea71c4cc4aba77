"""Each limit is a setting, whose default is the same in the program and in its manual."""

import re

from support.models import run_command
from support.paths import ROOT

DEFAULTS = {
    "--max-body-mb": 256,
    "--max-nesting": 64,
    "--max-rank": 16,
    "--timeout-ms": 60000,
    "--max-queue": 1024,
    "--max-connections": 4096,
    "--client-timeout-ms": 75000,
    "--grace-ms": 0,
    "--drain-ms": 10000,
    "--prefix-cache-mb": 2048,
}
DERIVED = {"--request-memory-mb": "half of", "--total-memory-mb": "half of memory"}


def test_the_limits_and_their_defaults():
    manual = (ROOT / "docs" / "configuration.md").read_text()
    limits = run_command("serve", "--help").split("\nLimits\n")[1].split("\n\n")[0]
    helps = dict(re.findall(r"^  (--[a-z-]+) N\s+(.*)", limits, re.M))
    assert helps.keys() == DEFAULTS.keys() | DERIVED.keys()
    for flag, default in DEFAULTS.items():
        assert f"(default {default})" in helps[flag] and f"| `{flag}` | {default} |" in manual
    for flag, share in DERIVED.items():
        assert f"0: {share}" in helps[flag] and f"| `{flag}` | {share}" in manual
