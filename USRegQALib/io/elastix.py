"""elastix's TransformParameters files, in its own text form and in TOML."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import small_file
from USRegQALib.io.transform_parameters import from_parameters

_ENTRY = re.compile(r'^[ \t]*\([ \t]*(\w+)[ \t]+((?:"[^"\n]*"|[^)"\n])*)\)', re.MULTILINE)


def is_elastix(path: Path) -> bool:
    return path.suffix.lower() == ".toml" or (path.suffix.lower() == ".txt" and bool(_entries(path)))


def read_elastix(path: Path, read_itk: Callable[[Path], Array], later: tuple[Path, ...] = ()) -> Array:
    """One file, after the chain of those that it started from. `read_itk` reads the ITK files that they may name."""
    if path.resolve() in later:
        raise InputError(f"{path} names itself as its own initial transform.")
    entries = _entries(path)
    if entries.get("UseDirectionCosines") == "false":
        raise InputError(f"{path} is not in physical coordinates: run elastix with UseDirectionCosines.")
    if entries["Transform"] == "File":
        matrix = read_itk(_named(path, entries["TransformFileName"]))
    else:
        matrix = _own_transform(path, entries)
    # Newer versions of elastix drop an "s" from this key.
    initial = entries.get("InitialTransformParameterFileName") or entries.get("InitialTransformParametersFileName")
    if initial is None or initial == "NoInitialTransform":
        return matrix
    earlier = _named(path, f"TransformParameters.{initial}{path.suffix}" if initial.isdecimal() else initial)
    start = read_elastix(earlier, read_itk, (*later, path.resolve())) if is_elastix(earlier) else read_itk(earlier)
    # Added transforms sum their displacements.
    return (
        matrix @ start if entries.get("HowToCombineTransforms", "Compose") == "Compose" else matrix + start - np.eye(4)
    )


def _entries(path: Path) -> dict[str, str]:
    """Each value as the text form has it, less its quotes."""
    text = small_file(path).decode("utf-8-sig", "replace")
    if path.suffix.lower() != ".toml":
        if re.search(r"^[ \t]*\([^)\n]*\Z", text, re.MULTILINE):
            raise ValueError("the last entry is cut short")
        return {key: value.strip().strip('"') for key, value in _ENTRY.findall(text)}
    values = {key: value if isinstance(value, list) else [value] for key, value in tomllib.loads(text).items()}
    return {
        key: " ".join(str(v).lower() if isinstance(v, bool) else str(v) for v in each) for key, each in values.items()
    }


def _own_transform(path: Path, entries: Mapping[str, str]) -> Array:
    if "ITKTransformParameters" in entries:
        parts = (entries.get(f"ITKTransform{part}Parameters", "").split() for part in ("", "Fixed"))
        return from_parameters(path, entries["ITKTransformType"], *parts)
    if "TransformParameters" not in entries and ("Optimizer" in entries or "Metric" in entries):
        raise InputError(f"{path} holds elastix's settings, not its result: give the last TransformParameters file.")
    if "CenterOfRotation" in entries and "CenterOfRotationPoint" not in entries:
        raise InputError(f"{path} gives its centre as a voxel, as elastix 3 did: run a current elastix.")
    n, centre = entries["FixedImageDimension"], entries.get("CenterOfRotationPoint", "").split()
    # elastix's AffineDTI and AffineLog transforms have parameters of their own, and also state their matrix.
    if "MatrixTranslation" in entries:
        *columns, shift = np.array(entries["MatrixTranslation"].split(), float).reshape(-1, int(n))
        return from_parameters(path, f"AffineTransform_double_{n}_{n}", np.r_[np.ravel(columns, "F"), shift], centre)
    kind = re.sub("^(Euler|Similarity)(?=Transform)", rf"\g<1>{n}D", entries["Transform"])
    if kind == "Euler3DTransform" and entries.get("ComputeZYX") == "true":
        centre.append("1")
    return from_parameters(path, f"{kind}_double_{n}_{n}", entries.get("TransformParameters", "").split(), centre)


def _named(path: Path, name: str) -> Path:
    """elastix writes a path as it was where it ran, and the files may since have been copied."""
    parts = PureWindowsPath(name).parts
    beside, own = path.parent / parts[-1], re.search(r"\.(\d+)\.\w+$", path.name)
    stage = int(own[1]) if own else 0
    # The files of one run lie together, whatever lies at the old place by now.
    same_run = (f"TransformParameters.{stage - 1}", f"InitialTransformParameters.{stage}")
    if beside.is_file() and (beside.stem in same_run or (beside.stem == path.stem and beside != path)):
        return beside
    folders = path.resolve().parents[:4]
    tails = [Path(*parts[start:]) for start in range(len(parts) - 1)]
    places = [path.parent / name, *(folder / tail for tail in tails for folder in folders)]
    return next((place for place in places if place.is_file() and not place.samefile(path)), beside)
