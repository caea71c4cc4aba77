"""Formats results and writes them into the marked parts of the docs."""

import argparse
import re
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

from support.paths import ROOT

from bench.contenders import CORES

PAGE = ROOT / "docs" / "performance.md"


def figure(value):
    """Three significant digits, and never an exponent."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def judged(text, holds_its_own):
    return text if holds_its_own else f"**{text}** (loss)"


def speedup(ratio):
    """A multiple of a peer's speed. A loss stands out."""
    return "–" if ratio is None else judged(f"{ratio:.2f}x", ratio >= 1)


def table(headings, rows):
    lines = [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def setting(*packages):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return (
        f"Measured on {date.today()} on {CORES} CPUs ({model[1] if model else 'unnamed'}), with {versions}."
    )


def parse_parts(description, parts, rounds, seconds):
    """The options of a benchmark whose parts can be run alone. Only a full run is published."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=rounds, help="turns that each contender gets")
    parser.add_argument("--seconds", type=int, default=seconds, help="the length of a turn under wrk")
    parser.add_argument(
        "--smoke", action="store_true", help="the least of each, to check the benchmark itself"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.smoke:
        options.rounds = options.seconds = 1
    options.full = not (options.parts or options.smoke)
    options.parts = options.parts or list(parts)
    return options


def progress(text):
    print(text, file=sys.stderr, flush=True)


def rewrite(path, sections):
    """Replaces what stands between <!-- NAME --> and <!-- end --> for each section."""
    text = path.read_text()
    for name, body in sections.items():
        before, mark, rest = text.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not (mark and end):
            raise ValueError(f"{path} has no part marked {name}")
        text = f"{before}{mark}{body}\n{end}{after}"
    path.write_text(text)


def publish(sections, write):
    for name, body in sections.items():
        print(f"\n## {name}\n\n{body}")
    if write:
        rewrite(PAGE, sections)
        print(f"\nWrote {PAGE.relative_to(ROOT)}")
