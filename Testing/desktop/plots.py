"""What the plot view of desktop Slicer draws."""

import numpy as np
import slicer
import vtk


def chart_on_show():
    return slicer.app.layoutManager().plotWidget(0).mrmlPlotViewNode().GetPlotChartNode()


def assert_plot_shows(chart, filled=0.4):
    """Every line is there, within the axes as they are drawn, and the data fills that share of them."""
    widget = slicer.app.layoutManager().plotWidget(0)
    view = widget.plotView()
    assert view.visible and widget.mrmlPlotViewNode().GetPlotChartNode() is chart
    lines = [chart.GetNthPlotSeriesNode(number) for number in range(chart.GetNumberOfPlotSeriesNodes())]
    assert view.chart().GetNumberOfPlots() == len(lines) >= 3
    for column, side in (("X", vtk.vtkAxis.BOTTOM), ("Y", vtk.vtkAxis.LEFT)):
        names = [getattr(line, f"Get{column}ColumnName")() for line in lines]
        tables = [line.GetTableNode() for line in lines]
        values = np.concatenate(list(map(slicer.util.arrayFromTableColumn, tables, names)))
        axis, low, high = view.chart().GetAxis(side), np.nanmin(values), np.nanmax(values)
        shown = axis.GetMinimum(), axis.GetMaximum()
        assert shown[0] - 1e-3 <= low < high <= shown[1] + 1e-3, (column, shown, low, high)
        assert high - low > filled * (shown[1] - shown[0]), (column, shown, low, high)
    return len(lines)
