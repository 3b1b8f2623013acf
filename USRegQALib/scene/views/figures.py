"""The nodes that show a registration: models for the views, a table and a plot."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.target import Box
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Result
from USRegQALib.scene.nodes import colours, transforms
from USRegQALib.scene.nodes.folder import ResultFolder
from USRegQALib.scene.nodes.mrml import ROLE, Node, remove_node
from USRegQALib.scene.views import tables
from USRegQALib.scene.worker.sources import NodeImage

AGREES, DISAGREES = "agreeing parts", "disagreeing parts"
AGREEMENT_LIMIT = 0.2
"""A block whose correlation is lower is drawn as disagreeing. It affects only the drawing."""


def add_figures(folder: ResultFolder) -> Iterator[None]:
    """Empty and hidden. Making nodes is slow, so it is done before the result is known."""
    folder.add("vtkMRMLTableNode", "table")
    add_model(folder, "displacement", None, colours.YELLOW)
    add_model(folder, "bootstrap cloud", None, colours.ORANGE)
    add_model(folder, "error bound", None, colours.WHITE).GetDisplayNode().SetOpacity(0.2)
    yield
    for role, colour, line in ((AGREES, colours.BLUE, 2), (DISAGREES, colours.ORANGE, 4)):
        with slicer.util.NodeModify(display := add_model(folder, role, None, colour).GetDisplayNode()):
            display.SetVisibility2D(True)
            display.SetVisibility3D(False)
            display.SetSliceIntersectionThickness(line)
    yield
    table = folder.add("vtkMRMLTableNode", "similarity")
    chart = tables.add_chart(folder, "Similarity around the result", "Shift from the result (mm)", "Similarity")
    for colour in colours.AXES:
        tables.add_line(folder, chart, table, "offset_mm", "similarity", colour)


def draw_figures(folder: ResultFolder, result: Result) -> None:
    """Fill the nodes that never change. Those with nothing to show are removed."""
    lines = folder.parts("vtkMRMLPlotSeriesNode")
    unused = [] if result.verdict else ["error bound"]
    unused += ["bootstrap cloud"] if result.bootstrap_lps is None else []
    if result.parts_lps is None or result.part_agreement is None or not result.part_mm:
        unused += [AGREES, DISAGREES]
    else:
        agree = result.part_agreement >= AGREEMENT_LIMIT
        for role, chosen in ((AGREES, agree), (DISAGREES, ~agree)):
            if (model := folder.part(role)) is not None:
                model.SetAndObservePolyData(_outer_faces(result.parts_lps[chosen], result.axes_lps, result.part_mm))
    names = []
    if result.profiles is None or result.profile_offsets_mm is None or (table := folder.part("similarity")) is None:
        unused += ["plot", "similarity"]
    else:
        names = [f"+ is {positive}" for _, positive in words.directions(result.axes_lps, result.patient_axes)]
        tables.fill(table, {"offset_mm": result.profile_offsets_mm, **dict(zip(names, result.profiles, strict=True))})
    for line, name in zip(lines, names, strict=False):
        with slicer.util.NodeModify(line):
            line.SetName(name)
            line.SetYColumnName(name)
    for node in filter(None, [*lines[len(names) :], *map(folder.part, unused)]):
        remove_node(node)
    if (chart := folder.part("plot")) is not None:
        tables.fit_axes(chart)


def draw_displacement(folder: ResultFolder, record: RegistrationRecord) -> None:
    """Fill the nodes that depend on the isocentres and the sign-offs."""
    result = record.displacement
    if (table := folder.part("table")) is not None:
        rows = _rows(result)
        tables.fill(table, {"Quantity": list(rows), "Value": list(rows.values())})
    if (arrow := folder.part("displacement")) is not None:
        arrow.SetAndObservePolyData(_arrow(result.centre_lps, result.shift_lps_mm))
    if (ball := folder.part("error bound")) is not None:
        radius_mm = min(result.error_bound_mm or 0.0, result.settings.search_mm)
        ball.SetAndObservePolyData(_dots((result.centre_lps + result.shift_lps_mm)[None], radius_mm, facets=32))
    if (cloud := folder.part("bootstrap cloud")) is not None:
        # Around the arrow's tip, also where today's image has a frame of its own.
        spread = result.bootstrap_lps - rigid.apply(record.found.fixed_to_moving, result.centre_lps)
        cloud.SetAndObservePolyData(_dots(result.centre_lps + result.shift_lps_mm + spread))


def show_figures(folder: ResultFolder, current: bool, agreement: bool) -> None:
    """Like the verdict, they are withdrawn when they are out of date."""
    for model in folder.parts("vtkMRMLModelNode"):
        model.SetDisplayVisibility(current and (agreement or model.GetAttribute(ROLE) not in (AGREES, DISAGREES)))


def _rows(result: Result) -> dict[str, str]:
    rows = {"Target today": ", ".join(words.shift_in_words(result)), "Rotation": words.rotation_in_words(result)}
    if result.verdict is not None:
        rows |= {
            "Verdict on the inputs as they were": result.verdict.upper(),
            "Reasons": " ".join(result.reasons),
            "Error bound (95 %)": f"{result.error_bound_mm:.1f} mm",
            "Calibrated on": str(result.calibration),
            "Dispersion (repeatability)": f"{result.dispersion_mm:.2f} mm",
        }
    return rows | {
        "Similarity": f"{result.metric:.3f}",
        "Method": "assessed" if result.assessed else result.settings.method,
    }


def add_model(folder: ResultFolder, role: str, surface: Any, colour: colours.Colour) -> Node:
    """Hidden at first."""
    model = folder.add("vtkMRMLModelNode", role)
    model.SetAndObservePolyData(surface)
    model.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(display := model.GetDisplayNode()):
        display.SetVisibility(False)
        display.SetColor(*colour)
    return model


def target_outline(target: NodeImage | Box | None, centre_lps: Array) -> Any:
    """The surface of a mask or a box in the world; without either, a dot at the centre of the field of view."""
    if target is None:
        return _dots(centre_lps[None], radius_mm=2.0)
    if isinstance(target, Box):
        shape, local_to_lps = vtk.vtkCubeSource(), target.box_to_lps @ np.diag([*target.size_mm, 1])
    else:
        padded, mask = np.pad(target.voxels, 1), vtk.vtkImageData()
        mask.SetDimensions(padded.shape[::-1])
        mask.GetPointData().SetScalars(numpy_to_vtk(padded.ravel(), deep=True))
        shape, local_to_lps = vtk.vtkFlyingEdges3D(), target.index_to_lps @ rigid.compose((-1, -1, -1))
        shape.SetInputData(mask)
        shape.SetValue(0, 0.5)
        shape.ComputeScalarsOff()
    transform, placed = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
    transform.SetMatrix(transforms.flip_frame(local_to_lps).ravel())
    placed.SetTransform(transform)
    placed.SetInputConnection(shape.GetOutputPort())
    placed.Update()
    return placed.GetOutput()


def _arrow(start_lps: Array, shift_lps: Array) -> Any:
    glyph = _points(start_lps[None])
    glyph.GetPointData().SetVectors(numpy_to_vtk(transforms.flip_points(shift_lps)[None], deep=True))
    arrow = vtk.vtkArrowSource(
        tip_resolution=24, shaft_resolution=24, tip_length=0.2, tip_radius=0.05, shaft_radius=0.015
    )
    return _glyphs(glyph, arrow, scale_mode=vtk.VTK_SCALE_BY_VECTOR)


def _dots(points_lps: Array, radius_mm: float = 0.08, facets: int = 8) -> Any:
    return _glyphs(
        _points(points_lps), vtk.vtkSphereSource(radius=radius_mm, theta_resolution=facets, phi_resolution=facets)
    )


def _glyphs(points: Any, shape: Any, **options: int) -> Any:
    glyphs = vtk.vtkGlyph3D(**options)
    glyphs.SetInputData(points)
    glyphs.SetSourceConnection(shape.GetOutputPort())
    glyphs.Update()
    return glyphs.GetOutput()


def _outer_faces(centres_lps: Array, axes_lps: Array, width_mm: float) -> Any:
    """The surface of a heap of cubes, drawn a little inside it so that two heaps' outlines do not hide each other.

    The views are centred where cubes meet, and a slice along a face's edge cuts nothing. So the faces overlap a little,
    and the heap is shifted by more than that, which puts such a slice into one layer of cubes.
    """
    axes = np.vstack([axes_lps, np.cross(*axes_lps)]) if len(axes_lps) == 2 else axes_lps
    cells = np.rint((centres_lps - centres_lps[:1]) @ axes.T / width_mm).astype(int)
    taken, square = set(map(tuple, cells.tolist())), np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * 0.501
    corners = [np.empty((0, 3))]
    for axis in range(3):
        for sign in (-1, 1):
            outward = sign * np.eye(3, dtype=int)[axis]
            bare = np.array([cell not in taken for cell in map(tuple, (cells + outward).tolist())], bool)
            face = (0.003 + 0.47 * outward + square @ np.delete(np.eye(3), axis, 0)) @ axes * width_mm
            corners.append((centres_lps[bare, None] + face).reshape(-1, 3))
    surface, faces = _points(np.concatenate(corners)), vtk.vtkCellArray()
    faces.SetData(4, numpy_to_vtkIdTypeArray(np.arange(surface.GetNumberOfPoints(), dtype=np.int64), deep=True))
    surface.SetPolys(faces)
    return surface


def _points(points_lps: Array) -> Any:
    points, data = vtk.vtkPoints(), vtk.vtkPolyData()
    points.SetData(numpy_to_vtk(transforms.flip_points(points_lps), deep=True))
    data.SetPoints(points)
    return data
