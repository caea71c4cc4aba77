"""A bar chart of speeds relative to the faster peer, as SVG."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 860, 210, 50, 64, 11, 12
COLOURS = ["#1f5fa8", "#74a9dc"]


def text(x, y, words, anchor="start", size=12):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def box(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(series, rows):
    """`rows` holds (label, one ratio or None for each series). Bars grow from 1x on a log scale."""
    values = [1, *(value for _, ratios in rows for value in ratios if value)]
    low, high = math.floor(math.log2(min(values) * 0.9)), math.ceil(math.log2(max(values)))
    pitch = BAR * len(series) + GAP
    height = TOP + pitch * len(rows) + 20

    def x(ratio):
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        box(0, 0, WIDTH, height, "white"),
        text(10, 20, "Speed as a multiple of the faster of ONNX Runtime and OpenVINO", size=15),
    ]
    for i, (name, colour) in enumerate(zip(series, COLOURS, strict=True)):
        parts += [box(LEFT + 160 * i, 34, 10, 10, colour), text(LEFT + 160 * i + 15, 43, name)]
    for power in range(low, high + 1):
        parts.append(box(x(2**power), TOP - 6, 1, pitch * len(rows), "#ddd" if power else "black"))
        parts.append(text(x(2**power), height - 10, f"{2**power:g}x", "middle"))
    for number, (label, ratios) in enumerate(rows):
        top = TOP + number * pitch
        parts.append(text(LEFT - 10, top + pitch // 2, label, "end"))
        for i, ratio in enumerate(ratios):
            if ratio:
                left, right = sorted((x(1), x(ratio)))
                parts.append(box(left, top + i * BAR, right - left, BAR - 1, COLOURS[i]))
                parts.append(text(right + 5, top + i * BAR + 9, f"{ratio:.2f}", size=10))
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *parts, "</svg>\n"]
    )
