"""A course's trend, as a chart."""

from typing import Any

import numpy as np

from USRegQALib.radiotherapy import course
from USRegQALib.scene.nodes import colours
from USRegQALib.scene.nodes.folder import ResultFolder, text_nodes
from USRegQALib.scene.nodes.mrml import ROLE
from USRegQALib.scene.views import tables, viewers
from USRegQALib.scene.worker.course import CourseView

_TREND = "trend"


def show_trend(view: CourseView) -> None:
    """In place of any earlier one. Only the fractions that count are drawn."""
    for node in text_nodes(_TREND):
        ResultFolder(node).remove()
    if not (trends := course.trends(view.fractions)):
        return
    first = view.fractions[0].date
    days, x = course.days(view.fractions), f"Days since {first}" if first else "Fraction"
    columns: dict[str, Any] = {x: days}
    for name, trend in trends.items():
        columns[name] = np.where(trend.counted, trend.shift_mm, np.nan)
        columns[f"mean {name}"] = trend.running_mean_mm
    levels = {"no move": view.site.no_move_below_mm, "set up again": view.site.set_up_again_above_mm}
    rules = {
        f"{name} {sign * mm:+g}": np.full(len(days), sign * mm) for name, mm in levels.items() if mm for sign in (1, -1)
    }
    with ResultFolder.new(_TREND, "Course trend") as folder:
        table = folder.add("vtkMRMLTableNode", "table")
        tables.fill(table, columns | rules)
        chart = tables.add_chart(folder, "Displacement from plan", x, "mm")
        for name, colour in zip(trends, colours.AXES, strict=False):
            dots = tables.add_line(folder, chart, table, x, name, colour)
            dots.SetMarkerStyle(dots.MarkerStyleCircle)
            dots.SetLineStyle(dots.LineStyleNone)
            tables.add_line(folder, chart, table, x, f"mean {name}", colour)
        for name in rules:
            line = tables.add_line(folder, chart, table, x, name, colours.GREY)
            line.SetLineStyle(line.LineStyleDash)
        tables.fit_axes(chart, least_x_span=5)
    folder.node.SetAttribute(ROLE, _TREND)
    viewers.show_chart(chart)
