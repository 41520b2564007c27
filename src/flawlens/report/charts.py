"""Charts as inline SVG. Importing Matplotlib would take a third of the time that `inspect` has for a cold start.

Each function returns markup to place in a template as it is. Points that cannot be drawn (not finite, or not
positive on a logarithmic axis) are left out.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from flawlens.report.page import number

Series = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""Name -> (x values, y values)."""
Colours = Mapping[str, str]
"""Name -> CSS colour."""

PALETTE = ("#1763a6", "#e07b00", "#1c7a4a", "#b3261e", "#7a52b3", "#0b9bb0", "#8a6d3b", "#d1569b")
WIDTH, HEIGHT = 560, 280
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 10, 42
MOST_POINTS = 2000


@dataclass(frozen=True)
class _Axis:
    """Maps `low`..`high` (logarithms, when `log`) onto `start`..`end` of the drawing."""

    low: float
    high: float
    start: float
    end: float
    log: bool

    @classmethod
    def around(cls, values: np.ndarray, start: float, end: float, *, log: bool = False) -> "_Axis":
        values = np.log10(values) if log else values
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        if not log and 0 < low < high / 3:
            low = 0
        margin = 0.03 * (high - low) if not math.isclose(low, high) else 0.1 * abs(low) or 1.0
        return cls(low if low == 0 and not log else low - margin, high + margin, start, end, log)

    def place(self, values: ArrayLike) -> np.ndarray:
        scaled = np.log10(values) if self.log else np.asarray(values)
        return self.start + (scaled - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, *, whole: bool = False) -> list[float]:
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        if self.log and high > 10 * low:
            decades = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil((self.high - self.low) / 6))
            leads = (1, 2, 5) if high < 300 * low else (1,)
            return [tick for d in decades for lead in leads if low <= (tick := lead * 10.0**d) <= high]
        rough = max((high - low) / 7, float(whole))
        step = next(s for lead in (1, 2, 5, 10) if (s := lead * 10.0 ** math.floor(math.log10(rough))) >= rough)
        return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def line(
    series: Series,
    *,
    x_label: str,
    y_label: str,
    log_y: bool = False,
    colours: Colours | None = None,
    size: tuple[int, int] = (WIDTH, HEIGHT),
) -> Markup:
    """One curve per series."""
    return scatter({}, lines=series, x_label=x_label, y_label=y_label, log_y=log_y, colours=colours, size=size)


def scatter(
    series: Series,
    *,
    x_label: str,
    y_label: str,
    lines: Series | None = None,
    log_x: bool = False,
    log_y: bool = False,
    y_span: tuple[float, ...] = (),
    colours: Colours | None = None,
    size: tuple[int, int] = (WIDTH, HEIGHT),
) -> Markup:
    """Dots per series (an even sample of a long one), with `lines` such as a fit drawn beneath them.

    The y axis covers at least `y_span`.
    """
    dots = {name: _drawable(*points, log_y, log_x) for name, points in series.items()}
    curves = {name: _drawable(*points, log_y, log_x) for name, points in (lines or {}).items()}
    every = np.concatenate([np.empty((2, 0)), *dots.values(), *curves.values()], axis=1)
    x = _Axis.around(every[0], LEFT, size[0] - RIGHT, log=log_x)
    y = _Axis.around(np.append(every[1], y_span), size[1] - BOTTOM, TOP, log=log_y)
    colours = _colours([*dots, *curves], colours)

    def places(points: np.ndarray) -> list[str]:
        return [
            f"{a:.1f} {b:.1f}" for a, b in zip(x.place(points[0]).tolist(), y.place(points[1]).tolist(), strict=True)
        ]

    stroke = Markup('<path d="{}" stroke="{}" stroke-width="{}" stroke-opacity="{}"/>')
    marks = [
        stroke.format(f"M{'L'.join(places(envelope(points)))}h0", colours[name], 1.6 if points.size > 2 else 6, 1)
        for name, points in curves.items()
        if points.size
    ]
    width = 7 if sum(points.shape[1] for points in dots.values()) < 400 else 4
    for name, points in dots.items():
        sample = places(points[:, :: points.shape[1] // MOST_POINTS + 1])
        marks.append(stroke.format("".join(f"M{place}h0" for place in sample), colours[name], width, 0.65))
    return _chart([*_frame(x, y, x_label, y_label), *marks], f"{y_label} against {x_label}", colours, size)


def histogram(values: Mapping[str, ArrayLike], *, x_label: str, y_label: str, log_x: bool, colours: Colours) -> Markup:
    """How often values occur, with the named sets stacked."""
    samples = {name: _drawable(sample, sample, log_x)[0] for name, sample in values.items()}
    every = np.concatenate([np.empty(0), *samples.values()])
    x = _Axis.around(every, LEFT, WIDTH - RIGHT, log=log_x)
    edges = np.linspace(x.start, x.end, 1 + int(np.clip(2 * math.sqrt(every.size), 8, 36)))
    counts = {name: np.histogram(x.place(sample), edges)[0] for name, sample in samples.items()}
    return _stacked(x, edges, counts, x_label, y_label, colours)


def binned(
    edges: np.ndarray, amounts: Mapping[str, np.ndarray], *, x_label: str, y_label: str, colours: Colours
) -> Markup:
    """A histogram of `amounts` that are already summed between equally spaced `edges`."""
    x = _Axis.around(edges, LEFT, WIDTH - RIGHT)
    return _stacked(x, x.place(edges), amounts, x_label, y_label, colours)


def _stacked(
    x: _Axis, edges: np.ndarray, counts: Mapping[str, np.ndarray], x_label: str, y_label: str, colours: Colours
) -> Markup:
    y = _Axis.around(np.append(sum(counts.values()), [0, 1]), HEIGHT - BOTTOM, TOP)
    colours = _colours(list(counts), colours)
    marks, below = _frame(x, y, x_label, y_label, counting=True), np.zeros(len(edges) - 1)
    for name, count in counts.items():
        for left, top, bottom, n in zip(edges, y.place(below + count), y.place(below), count, strict=False):
            if n:
                marks.append(_box(left, top, edges[1] - edges[0] - 1, max(bottom - top, 1), colours[name], n))
        below += count
    return _chart(marks, f"Histogram of {x_label}", colours)


def bar(values: Mapping[str, float], *, x_label: str, colours: Colours) -> Markup:
    """One horizontal bar per name, for values that are not negative."""
    row, left, letters = 26, 150, 20
    scale = (WIDTH - left - 70) / (max(values.values(), default=0) or 1)
    marks = []
    for index, (name, value) in enumerate(values.items()):
        top = TOP + index * row
        marks += [
            _text(left - 8, top + 14, name if len(name) <= letters else name[: letters - 1] + "…", "end"),
            _box(left, top, value * scale, row - 7, colours[name], value),
            _text(left + value * scale + 6, top + 14, number(value), "start"),
        ]
    height = TOP + len(values) * row + 20
    return _chart([*marks, _text(left, height - 5, x_label, "start")], x_label, {}, (WIDTH, height))


def _drawable(xs: ArrayLike, ys: ArrayLike, log_y: bool, log_x: bool = False) -> np.ndarray:
    points = np.array([xs, ys], float).reshape(2, -1)
    return points[:, np.isfinite(points).all(0) & ((points[1] > 0) | (not log_y)) & ((points[0] > 0) | (not log_x))]


def envelope(points: np.ndarray, most: int = MOST_POINTS) -> np.ndarray:
    """Thin a curve (2, n) to the lowest and highest point of each stretch, so that no peak is lost."""
    count = points.shape[1]
    if count <= most:
        return points
    length = math.ceil(2 * count / most)
    starts = np.arange(0, count, length)
    stretches = np.pad(points[1], (0, -count % length), "edge").reshape(-1, length)
    return points[:, np.unique([0, *starts + stretches.argmin(1), *starts + stretches.argmax(1), count - 1])]


def _colours(names: Sequence[str], chosen: Colours | None) -> Colours:
    return {name: (chosen or {}).get(name, spare) for name, spare in zip(dict.fromkeys(names), cycle(PALETTE))}


def _text(x: float, y: float, text: str, anchor: str = "middle") -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format(x, y, anchor, text)


def _box(x: float, y: float, width: float, height: float, colour: str, value: float) -> Markup:
    box = Markup('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"><title>{}</title></rect>')
    return box.format(x, y, width, height, colour, number(value))


def _frame(x: _Axis, y: _Axis, x_label: str, y_label: str, *, counting: bool = False) -> list[Markup]:
    rule = Markup('<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>')
    marks = []
    for tick in y.ticks(whole=counting):
        at = float(y.place(tick))
        marks += [rule.format(x.start, at, x.end, at, "#e6eaef"), _text(x.start - 6, at + 4, f"{tick:g}", "end")]
    for tick in x.ticks():
        at = float(x.place(tick))
        marks += [rule.format(at, y.start, at, y.start + 4, "#8895a3"), _text(at, y.start + 17, f"{tick:g}")]
    return [
        *marks,
        rule.format(x.start, y.start, x.end, y.start, "#8895a3"),
        _text((x.start + x.end) / 2, y.start + BOTTOM - 5, x_label),
        Markup('<g transform="rotate(-90)">{}</g>').format(_text(-(y.start + y.end) / 2, 12, y_label)),
    ]


def _chart(
    marks: Sequence[Markup], description: str, legend: Colours, size: tuple[int, int] = (WIDTH, HEIGHT)
) -> Markup:
    entry = Markup('<span><i class="swatch" style="background:{}"></i>{}</span>')
    entries = [entry.format(colour, name) for name, colour in legend.items()] if len(legend) > 1 else []
    return Markup(
        '<div class="chart"><svg viewBox="0 0 {} {}" role="img" aria-label="{}" fill="none" stroke-linecap="round" '
        'stroke-linejoin="round">{}</svg><div class="legend">{}</div></div>'
    ).format(*size, description, Markup().join(marks), Markup().join(entries))
