"""Table and plot nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from USRegQALib.scene.nodes.colours import Colour
from USRegQALib.scene.nodes.folder import ResultFolder
from USRegQALib.scene.nodes.mrml import Node

# Slicer's table files break on these.
_UNSAFE = str.maketrans({'"': "'", "\t": " ", "\n": " ", "\r": " "})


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
