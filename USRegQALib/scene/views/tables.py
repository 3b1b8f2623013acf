"""Table and plot nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from USRegQALib.scene.nodes.colours import Colour
from USRegQALib.scene.nodes.folder import ResultFolder
from USRegQALib.scene.nodes.mrml import Node

# Slicer's table files break on these.
_UNSAFE = str.maketrans({'"': "'", "\t": " ", "\n": " ", "\r": " "})
_LEGEND_FONT_SIZE = 12
_LEGEND_SHARE_PER_LETTER = 0.018
"""Of the plot's width, in a quarter of a full-HD window and with some to spare."""


def fill(table_node: Node, columns: Mapping[str, Sequence[Any] | np.ndarray[Any, Any]]) -> None:
    """A column of text stays text; in a column of numbers, None becomes NaN, which a plot leaves out."""
    table = vtk.vtkTable()
    for name, cells in columns.items():
        if len(cells) and isinstance(cells[0], str):
            column = vtk.vtkStringArray()
            for cell in cells:
                column.InsertNextValue(cell.translate(_UNSAFE))
        else:
            column = numpy_to_vtk(np.array(cells, float), deep=True)
        column.SetName(name)
        table.AddColumn(column)
    with slicer.util.NodeModify(table_node):
        table_node.SetAndObserveTable(table)
        table_node.SetUseColumnTitleAsColumnHeader(True)
        table_node.SetLocked(True)


def add_chart(folder: ResultFolder, title: str, x_title: str, y_title: str) -> Node:
    chart = folder.add("vtkMRMLPlotChartNode", "plot")
    with slicer.util.NodeModify(chart):
        chart.SetTitle(title)
        chart.SetXAxisTitle(x_title)
        chart.SetYAxisTitle(y_title)
    return chart


def fit_axes(chart: Node, least_x_span: float = 0.0) -> None:
    """Slicer fits a view only to the first data that it shows. Its legend is always top right, so that is kept free."""
    lines = [line for line in lines_of(chart) if line.GetTableNode() is not None]
    x, y = (_finite_values(lines, axis) for axis in "XY")
    if not (len(x) and len(y)):
        return
    legend_share = min(0.5, _LEGEND_SHARE_PER_LETTER * max(len(line.GetName()) for line in lines))
    x_span, y_margin = max(np.ptp(x), least_x_span) or 1.0, 0.08 * (np.ptp(y) or 1.0)
    with slicer.util.NodeModify(chart):
        chart.SetLegendFontSize(_LEGEND_FONT_SIZE)
        chart.SetXAxisRangeAuto(False)
        chart.SetYAxisRangeAuto(False)
        # The margin keeps the first markers off the axis.
        chart.SetXAxisRange(x.min() - 0.02 * x_span, x.min() + x_span / (1 - legend_share))
        chart.SetYAxisRange(y.min() - y_margin, y.max() + y_margin)


def lines_of(chart: Node) -> list[Node]:
    return list(filter(None, map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))))


def mend_chart(folder: ResultFolder) -> None:
    """While a scene loads, the plot view's controls drop the chart's first line. Version 1 also set no ranges."""
    if (chart := folder.part("plot")) is None:
        return
    lines, shown = folder.parts("vtkMRMLPlotSeriesNode"), lines_of(chart)
    if not set(lines) <= set(shown):
        with slicer.util.NodeModify(chart):
            chart.RemoveAllPlotSeriesNodeIDs()
            for line in dict.fromkeys(lines + shown):
                chart.AddAndObservePlotSeriesNodeID(line.GetID())
    for line in lines:
        folder.file(line)
    if chart.GetXAxisRangeAuto():
        fit_axes(chart)


def add_line(folder: ResultFolder, chart: Node, table: Node, x: str, y: str, colour: Colour) -> Node:
    series = folder.add("vtkMRMLPlotSeriesNode", "plot line", name=y)
    with slicer.util.NodeModify(series):
        series.SetPlotType(series.PlotTypeScatter)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(x)
        series.SetYColumnName(y)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(*colour)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


def _finite_values(lines: list[Node], axis: str) -> np.ndarray[Any, Any]:
    columns = (
        line.GetTableNode().GetTable().GetColumnByName(getattr(line, f"Get{axis}ColumnName")()) for line in lines
    )
    values = np.concatenate([[], *(vtk_to_numpy(each) for each in columns if isinstance(each, vtk.vtkDataArray))])
    return values[np.isfinite(values)]
