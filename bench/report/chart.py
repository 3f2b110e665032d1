"""The README's chart, as SVG: for each family, a bar for the geometric mean and a dot for each case."""

import math
from html import escape
from statistics import geometric_mean

from .record import Record

_LEFT, _WIDTH, _TOP, _BAR, _FAMILY = 210, 600, 72, 13, 52
_LEAST, _MOST = 0.5, 128  # The ends of the logarithmic axis.
_COLOURS = {"xorlane": "#0b6bcb", "the fastest peer": "#e07b00", "PyTorch": "#777"}


def _x_of(ratio: float) -> float:
    return _LEFT + _WIDTH * math.log(min(max(ratio, _LEAST), _MOST) / _LEAST) / math.log(_MOST / _LEAST)


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{_BAR - 2}"'
    return f'<rect x="{x:.0f}" y="{y - _BAR / 2 + 1:.1f}" {size} fill="{colour}" opacity="0.45"/>'


def chart(record: Record) -> str:
    bottom = _TOP + _FAMILY * len(record.families) - _BAR
    size = f'width="{_LEFT + _WIDTH + 30}" height="{bottom + 10}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="#fff"/>',
        _text(
            10,
            14,
            "Time over the floor; less is better. Bars are geometric means, and dots are cases.",
        ),
    ]
    for i, (name, colour) in enumerate(_COLOURS.items()):
        parts += [_bar(_LEFT + 150 * i, 34, 20, colour), _text(_LEFT + 150 * i + 26, 34, name)]
    for ratio in (1, 2, 4, 8, 16, 32, 64, _MOST):
        parts.append(f'<path d="M{_x_of(ratio):.1f} {_TOP - 10}V{bottom}" stroke="#ddd"/>')
        parts.append(_text(_x_of(ratio), _TOP - 19, f"{ratio}{'+' * (ratio == _MOST)}", "middle"))
    for i, (family, title) in enumerate(record.families.items()):
        top = _TOP + _FAMILY * i
        parts.append(_text(_LEFT - 10, top + _BAR, title, "end"))
        cases = record.comparisons(family)
        bars = (
            [case.ours / case.floor for case in cases],
            [case.fastest_peer.microseconds / case.floor for case in record.contested(family)],
            [case.pytorch / case.floor for case in cases],
        )
        for j, (colour, ratios) in enumerate(zip(_COLOURS.values(), bars, strict=True)):
            y = top + _BAR * j
            parts.append(_bar(_LEFT, y, _x_of(geometric_mean(ratios)) - _LEFT, colour))
            parts.append(
                "".join(
                    f'<circle cx="{_x_of(each):.1f}" cy="{y}" r="2.5" fill="{colour}"/>' for each in ratios
                )
            )
    return "\n".join([*parts, "</svg>\n"])
