"""Before and after, in planes through the target's centre: plan in magenta, today in green, agreement in grey."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont
from scipy.ndimage import binary_erosion, uniform_filter

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import target_mask
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Box, Target
from USRegQALib.result import Result

LEGEND = "Magenta: plan. Green: today. Grey: they agree. Yellow: planned target. Shading evened out."
_PIXELS = 320
_SIZE = np.array([_PIXELS, _PIXELS, 1])
_SURROUND_MM = 15.0
_SHADING_MM = 25.0
_OUTLINE = (255, 221, 0)
_LETTERS = ("RL", "AP", "IS")
# The directions across and down each view, as radiologists and Slicer show them.
_PLANES = {"Axial": ((1, 0, 0), (0, 1, 0)), "Sagittal": ((0, 1, 0), (0, 0, -1)), "Coronal": ((1, 0, 0), (0, 0, -1))}
_UNTRACKED_PLANES = {"Slice": [0, 1], "Along the rows": [0, 2], "Along the columns": [2, 1]}


@dataclass(frozen=True, eq=False)
class View:
    name: str
    edges: tuple[str, ...]
    """The patient's directions at the left, right, top and bottom; empty strings for an untracked image."""
    pixel_mm: float
    before: Array
    after: Array
    """Square, RGB, uint8, with the target's outline drawn in."""


def overlay_views(
    fixed: Image, moving: Image, target: Target | None, result: Result, before: Array | None = None
) -> list[View]:
    """Three views of a volume, or one of a slice. `before` ties the two frames together where they differ."""
    planned, daily = Scan.of(fixed, "fixed image", moving), Scan.of(moving, "moving image", fixed)
    before_and_after = np.eye(4) if before is None else before, result.fixed_to_moving
    pixel_mm = 2 * _half_width_mm(planned, target, result.centre_lps) / _PIXELS
    views = []
    for name, (across, down) in _planes(result).items():
        corner = result.centre_lps - (across + down) * pixel_mm * (_PIXELS - 1) / 2
        grid = Grid.of(pixel_mm, corner, np.column_stack([across, down, np.cross(across, down)]))
        plan = _levelled(_seen(planned, grid), pixel_mm)
        today = [_levelled(_seen(daily, grid.moved(matrix)), pixel_mm) for matrix in before_and_after]
        blends = np.stack(np.broadcast_arrays(plan, today, plan), axis=-1)
        if target is not None:
            blends[:, _edge(target_mask(target, grid, _SIZE)[0])] = _OUTLINE
        edges = tuple(_letter(each) if result.patient_axes else "" for each in (-across, across, -down, down))
        views.append(View(name, edges, pixel_mm, blends[0], blends[1]))
    return views


def overlay_png(views: Sequence[View], result: Result) -> bytes:
    """One picture, with the verdict, a legend and a scale. A single view has before and after side by side."""
    gap, line = 8, 26
    tiles = [(f"{view.name}, {when}", view, getattr(view, when)) for when in ("before", "after") for view in views]
    columns = max(len(views), 2)
    height = len(tiles) // columns * (_PIXELS + line) + 2 * line
    sheet = PIL.Image.new("RGB", (columns * (_PIXELS + gap) + gap, height), (32, 32, 32))
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(14)
    for number, (title, view, pixels) in enumerate(tiles):
        left, top = gap + number % columns * (_PIXELS + gap), line + number // columns * (_PIXELS + line)
        sheet.paste(PIL.Image.fromarray(pixels), (left, top))
        pen.text((left, top - 5), title, anchor="ld")
        _annotate(pen, view, left, top)
    verdict = f"Verdict: {result.verdict.upper()}." if result.verdict else "No verdict."
    pen.multiline_text((gap, height - 2 * line + gap), f"{verdict}\n{LEGEND}")
    encoded = BytesIO()
    sheet.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _annotate(pen: ImageDraw.ImageDraw, view: View, left: int, top: int) -> None:
    near, middle, far = 12, _PIXELS // 2, _PIXELS - 12
    for letter, (x, y) in zip(view.edges, ((near, middle), (far, middle), (middle, near), (middle, far)), strict=True):
        pen.text((left + x, top + y), letter, anchor="mm", stroke_width=2, stroke_fill="black")
    bar_mm = 10 ** np.floor(np.log10(view.pixel_mm * _PIXELS / 3))
    pen.line((left + near, top + far, left + near + bar_mm / view.pixel_mm, top + far), width=3)
    pen.text((left + near, top + far - 4), f"{bar_mm:g} mm", anchor="ld", stroke_width=2, stroke_fill="black")


def _planes(result: Result) -> dict[str, Array]:
    if result.dimensions == 2:
        return {"Slice": result.axes_lps}
    if result.patient_axes:
        return {name: np.array(axes, float) for name, axes in _PLANES.items()}
    return {name: result.axes_lps[rows] for name, rows in _UNTRACKED_PLANES.items()}


def _half_width_mm(scan: Scan, target: Target | None, centre_lps: Array) -> float:
    volume = scan.volume
    seen_lps = scan.image.geometry.to_lps(np.argwhere(volume.cells)[:, ::-1] * volume.cell_step / volume.step)
    whole_mm = 1.1 * float(np.abs(seen_lps - centre_lps).max(initial=1))
    if target is None:
        return whole_mm
    if isinstance(target, Box):
        return min(whole_mm, target.size_mm.max() / 2 + _SURROUND_MM)
    lengths = [np.ptp(np.flatnonzero(target.voxels.any(axis=others))) for others in ((0, 1), (0, 2), (1, 2))]
    return min(whole_mm, np.max(target.spacing_mm * lengths) / 2 + _SURROUND_MM)


def _seen(scan: Scan, grid: Grid) -> Array:
    """Only the field of view, so that a scanner's banner with the patient's name stays out of the picture."""
    return scan.volume._replace(level=0.0, gain=1.0).on_grid(grid.index_to_lps, _SIZE)[0, 0]


def _levelled(values: Array, pixel_mm: float) -> Array:
    """Brightness against its surroundings, 0 to 255, so that colour shows misalignment rather than gain or shading."""
    seen = np.isfinite(values)
    bright = np.where(seen, values - values.min(where=seen, initial=0), 0)
    if not bright.any():
        return np.zeros(values.shape, np.uint8)
    total, weight = bright, (bright > 0).astype(np.float32)
    for _ in range(2):
        total, weight = (uniform_filter(each, max(3, round(_SHADING_MM / pixel_mm))) for each in (total, weight))
    # A share of the overall mean keeps a dark bladder or shadow dark.
    level = 0.7 * total / np.maximum(weight, 1e-3) + 0.3 * bright[bright > 0].mean()
    return np.clip(160 * bright / level - 45, 0, 255).astype(np.uint8)


def _edge(mask: Array) -> Array:
    return mask & ~binary_erosion(mask, border_value=1)


def _letter(direction: Array) -> str:
    axis = int(np.abs(direction).argmax())
    return _LETTERS[axis][int(direction[axis] > 0)]
