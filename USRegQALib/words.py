"""A result in words, the same for the command, the panel and the reports."""

from USRegQALib.arrays import Array
from USRegQALib.result import Result

_PATIENT = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))
_PATIENT_AXES = ("left-right", "anterior-posterior", "superior-inferior")
_PICTURE = (("left in the image", "right in the image"), ("up in the image", "down in the image"))
_PICTURE_SLICES = ("toward the first slice", "toward the last slice")
_PICTURE_AXES = ("across the image", "down the image", "out of plane")
JUDGES = {"bootstrap": "bootstrap", "lda": "LDA", "forest": "forest"}


def shift_in_words(result: Result) -> tuple[str, ...]:
    """Where the target lies today relative to plan, a phrase for each axis, such as "3.0 mm left"."""
    if not result.patient_axes:
        along = result.axes_lps @ result.shift_lps_mm
        phrases = [phrase(mm, words) for mm, words in zip(along, (*_PICTURE, _PICTURE_SLICES), strict=False)]
        return (*phrases, *([f"{_PICTURE_AXES[2]} not measured"] if result.dimensions == 2 else []))
    # An oblique slice sees only part of each patient axis that it is tilted against.
    measured_mm = result.axes_lps.T @ result.axes_lps @ result.shift_lps_mm
    in_plane = (result.axes_lps**2).sum(axis=0)
    return tuple(
        f"{name} not measured"
        if share < 0.01
        else phrase(mm, words) + ("" if share > 0.99 else " (in-plane part only)")
        for mm, words, name, share in zip(measured_mm, _PATIENT, _PATIENT_AXES, in_plane, strict=True)
    )


def rotation_in_words(result: Result) -> str:
    """The size of the rotation, or why there is none to give."""
    if result.settings.motion == "translation":
        return "not measured"
    angle_deg = float((result.rotation_lps_deg**2).sum() ** 0.5)
    if result.rotation_bound_deg is None:
        return f"{angle_deg:.1f} degrees"
    if not result.rotation_determined:
        return f"not determined (best guess {angle_deg:.1f} degrees)"
    return f"{angle_deg:.1f} degrees (95 % bound {result.rotation_bound_deg:.1f})"


def opinions_in_words(result: Result) -> str:
    """Such as "bootstrap good, LDA poor, forest good". Empty where there are none."""
    given = {label: result.opinions[name] for name, label in JUDGES.items() if name in result.opinions}
    return ", ".join(f"{label} {'poor' if opinion.poor else 'good'}" for label, opinion in given.items())


def details_in_words(result: Result) -> list[tuple[str, str]]:
    """The figures that do not enter the verdict, each with its name and what it means."""
    rows = []
    if result.dispersion_mm is not None:
        rows.append(("Dispersion", f"{result.dispersion_mm:.2f} mm (repeatability, not accuracy)"))
    if opinions := opinions_in_words(result):
        asked = 'Not the verdict: they ask for one voxel, so "poor" is usual between days.'
        rows.append(("Second opinions", f"{opinions}. {asked}"))
    return rows


def summary(result: Result) -> str:
    """The lines that the command prints."""
    lines = [f"Target today: {', '.join(shift_in_words(result))}", f"Rotation: {rotation_in_words(result)}"]
    if result.verdict is None:
        return "\n".join([*lines, "Verdict: none, the quality check was off"])
    lines += [f"Verdict: {result.verdict.upper()}", *(f"  {reason}" for reason in result.reasons)]
    if result.error_bound_mm is None:  # A person can reject what the software never judged.
        return "\n".join(lines)
    lines.append(f"Error bound (95 %): {result.error_bound_mm:.1f} mm, calibrated on {result.calibration}")
    lines.append(f"Dispersion (repeatability): {result.dispersion_mm:.2f} mm")
    return "\n".join(lines)


def directions(axes_lps: Array, patient_axes: bool) -> tuple[tuple[str, str], ...]:
    """The words for a negative and a positive shift along each axis: the patient's where the axes are those."""
    if not patient_axes or (abs(axes_lps).max(axis=1) < 0.99).any():
        return (*_PICTURE, _PICTURE_SLICES)[: len(axes_lps)]
    nearest = [(_PATIENT[abs(axis).argmax()], axis[abs(axis).argmax()] > 0) for axis in axes_lps]
    return tuple((low, high) if forward else (high, low) for (low, high), forward in nearest)


def phrase(mm: float, words: tuple[str, str]) -> str:
    """A shift with its direction, given the words for a negative and a positive one."""
    return f"{abs(mm):.1f} mm {words[int(round(mm, 1) >= 0)]}"


def axis_names(axes_lps: Array, patient_axes: bool) -> tuple[str, ...]:
    """A name for each axis of `directions`, such as "left-right"."""
    names = (*_PATIENT_AXES, *_PICTURE_AXES[:2], "through the slices")
    by_ends = dict(zip(map(frozenset, (*_PATIENT, *_PICTURE, _PICTURE_SLICES)), names, strict=True))
    return tuple(by_ends[frozenset(ends)] for ends in directions(axes_lps, patient_axes))
