"""Plots as inline SVG, since Slicer has no matplotlib. Lines differ in dash as well as colour, for print."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.reports.markup import tag

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_PENS = (("#0072b2", "none"), ("#d55e00", "6 3"), ("#009e73", "1.5 3"), ("#555555", "7 3 1 3"))
_FILLS = ("#f6d9a0", "#c4c4c4", "#f3b6c8", "#dcecf8")
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 10, 6, 30


@dataclass(frozen=True, eq=False)
class Series:
    """A line, broken at NaN, or dots, or both. Series with the same `pen` look alike."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    pen: int = 0
    line: bool = True
    dots: bool = False


@dataclass(frozen=True)
class Rules:
    """Straight lines across the plot, such as tolerances."""

    at: Sequence[float]
    label: str = ""
    upright: bool = False
    dashed: bool = True


@dataclass(frozen=True)
class Bands:
    """Shaded stretches of the horizontal axis."""

    spans: Sequence[tuple[float, float]]
    label: str = ""
    fill: int = 0


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    first_px: float
    last_px: float

    @classmethod
    def around(cls, values: Sequence[ArrayLike], first_px: float, last_px: float) -> "_Scale":
        known = np.concatenate([np.ravel(each) for each in (*values, ())]).astype(float)
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
        pad = 0.04 * (high - low) if high - low > 1e-9 else 1.0
        return cls(low - pad, high + pad, first_px, last_px)

    def px(self, values: ArrayLike) -> Array:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return self.first_px + share * (self.last_px - self.first_px)

    def ticks(self, least_gap_px: float) -> Array:
        least = (self.high - self.low) * least_gap_px / abs(self.last_px - self.first_px)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
        return step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)


def plot(
    title: str,
    x_label: str,
    y_label: str,
    *layers: Series | Rules | Bands,
    size_px: tuple[int, int] = (347, 170),
    x_includes: Sequence[float] = (),
    y_includes: Sequence[float] = (),
    first_date: str | None = None,
) -> Element:
    """A figure whose axes cover all its layers, drawn in their order. Labelled layers get an entry in the legend.

    With `first_date`, the horizontal values are days since then, and are labelled as dates.
    """
    width, height = size_px
    xs: list[ArrayLike] = [x_includes]
    ys: list[ArrayLike] = [y_includes]
    for layer in layers:
        if isinstance(layer, Series):
            xs.append(layer.x)
            ys.append(layer.y)
        elif isinstance(layer, Rules):
            (xs if layer.upright else ys).append(layer.at)
    x, y = _Scale.around(xs, _LEFT, width - _RIGHT), _Scale.around(ys, height - _BOTTOM, _TOP)
    marks = (_drawn(layer, x, y) for layer in layers)
    description = f"{title}: {y_label} against {x_label}"
    axes = _axes(x, y, x_label, y_label, first_date)
    drawing = tag("svg", *axes, *marks, viewBox=f"0 0 {width} {height}", role="img", aria_label=description)
    legend = tag("div", *(_key(layer) for layer in layers if layer.label), class_="legend")
    return tag("figure", tag("figcaption", title), drawing, legend)


def _axes(x: _Scale, y: _Scale, x_label: str, y_label: str, first_date: str | None) -> list[Element]:
    across, up = x.ticks(75 if first_date else 32), y.ticks(15)
    names = [str(np.datetime64(first_date) + round(at)) if first_date else f"{at:zg}" for at in across]
    left, right, bottom, top = x.first_px, x.last_px, y.first_px, y.last_px
    grid = _rules(Rules(across.tolist(), upright=True), x, y) + _rules(Rules(up.tolist()), x, y)
    return [
        tag("path", d=grid, stroke="#e6e6e6"),
        tag("path", d=f"M{left} {top}V{bottom}H{right}", stroke="#555", fill="none"),
        *(
            tag("text", name, x=float(x.px(at)), y=bottom + 12, text_anchor="middle")
            for at, name in zip(across, names, strict=True)
        ),
        *(tag("text", f"{at:zg}", x=left - 4, y=float(y.px(at)) + 3, text_anchor="end") for at in up),
        tag("text", x_label, x=(left + right) / 2, y=bottom + 25, text_anchor="middle"),
        tag("text", y_label, transform=f"translate(10 {(top + bottom) / 2}) rotate(-90)", text_anchor="middle"),
    ]


def _drawn(layer: Series | Rules | Bands, x: _Scale, y: _Scale) -> Element:
    if isinstance(layer, Bands):
        # Whole pixels, so that the briefest stretch shows and thousands of them stay few.
        edges = x.px(np.clip(np.reshape(layer.spans, (-1, 2)), x.low, x.high))
        spans = np.unique(np.column_stack([np.floor(edges[:, 0]), np.ceil(edges[:, 1])]), axis=0)
        return _styled(layer, "".join(f"M{a:g} {y.last_px}H{b:g}V{y.first_px}H{a:g}z" for a, b in spans))
    if isinstance(layer, Rules):
        return _styled(layer, _rules(layer, x, y))
    points = np.column_stack([x.px(layer.x), y.px(layer.y)])
    known = np.isfinite(points).all(axis=1)
    dots = np.unique(points[known].round(1), axis=0) if layer.dots else ()
    return _styled(layer, _line(points, known) if layer.line else "", "".join(f"M{a:g} {b:g}h0" for a, b in dots))


def _rules(rules: Rules, x: _Scale, y: _Scale) -> str:
    if rules.upright:
        return "".join(f"M{at:.1f} {y.last_px}V{y.first_px}" for at in x.px(rules.at))
    return "".join(f"M{x.first_px} {at:.1f}H{x.last_px}" for at in y.px(rules.at))


def _line(points: Array, known: Array) -> str:
    """A path through the points. Of those in one pixel column it keeps the ends and extremes, so no peak is lost."""
    runs = np.cumsum(~known)[known]
    points = points[known]
    if not len(points):
        return ""
    starts_run = np.diff(runs, prepend=-1) > 0
    firsts = np.flatnonzero(starts_run | (np.diff(np.floor(points[:, 0]), prepend=np.inf) != 0))
    lasts = np.append(firsts[1:], len(points)) - 1
    by_height = np.lexsort((points[:, 1], np.searchsorted(firsts, np.arange(len(points)), side="right")))
    kept = np.unique([firsts, lasts, by_height[firsts], by_height[lasts]])
    return "".join(
        f"M{a:.1f} {b:.1f}h0" if starts else f"L{a:.1f} {b:.1f}"
        for (a, b), starts in zip(points[kept], starts_run[kept], strict=True)
    )


def _styled(layer: Series | Rules | Bands, path: str, dots: str = "") -> Element:
    if isinstance(layer, Bands):
        return tag("path", d=path, fill=_FILLS[layer.fill])
    if isinstance(layer, Rules):
        return tag("path", d=path, stroke="#111", stroke_width=0.8, stroke_dasharray="4 3" if layer.dashed else "none")
    colour, dashes = _PENS[layer.pen]
    line = tag("path", d=path, stroke_width=1.4, stroke_dasharray=dashes)
    spots = tag("path", d=dots, stroke_width=4)
    return tag("g", line, spots, stroke=colour, fill="none", stroke_linecap="round", stroke_linejoin="round")


def _key(layer: Series | Rules | Bands) -> Element:
    if isinstance(layer, Series):
        sample = _styled(layer, "M1 5H19" if layer.line else "", "M10 5h0" if layer.dots else "")
    elif isinstance(layer, Rules):
        sample = _styled(layer, "M10 0V9" if layer.upright else "M0 5H20")
    else:
        sample = _styled(layer, "M0 0H20V9H0z")
    return tag("span", tag("svg", sample, viewBox="0 0 20 9", aria_hidden="true"), layer.label)
