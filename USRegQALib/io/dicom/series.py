"""Which files in a folder make up the image."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydicom import Dataset

from USRegQALib.errors import InputError
from USRegQALib.io.dicom import frame_count, stated
from USRegQALib.io.dicom.contents import IMAGE, SEGMENTATION, DicomContents, same_bytes
from USRegQALib.io.dicom.slices import Slice
from USRegQALib.io.dicom.source import source_of, uid_in
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import check_size

MAX_SLICES = 10_000
_MOST_LISTED = 12
_DERIVED = ("RTDOSE", "RTIMAGE", "SEG")


class SeveralSeries(InputError):
    """The user must choose."""

    choices: dict[str, str]
    """What to give as `series` for each, and its description."""


@dataclass(eq=False)
class _Series:
    files: dict[Path, Dataset]

    @property
    def first(self) -> Dataset:
        return next(iter(self.files.values()))

    @property
    def modality(self) -> str:
        return str(stated(self.first, "Modality") or "")

    @property
    def folders(self) -> set[Path]:
        return {path.parent for path in self.files}

    @property
    def is_placed_ultrasound(self) -> bool:
        """Unlike the screen captures that come with it."""
        first = Slice(next(iter(self.files)), self.first, 0, frame_count(self.first))
        return self.modality == "US" and first.plane is not None

    @cached_property
    def names(self) -> list[str]:
        """Its number, date, description and UID."""
        source, first = source_of([self.first]), self.first
        names = first.get("SeriesNumber"), source.acquisition_date, first.get("SeriesDescription"), source.series_uid
        return ["" if name is None else str(name).strip() for name in names]

    def answers_to(self, name: str) -> bool:
        own = [*self.names, self.names[1].replace("-", "")]
        return bool(name) and name.casefold() in map(str.casefold, own)

    def label(self, folder: Path) -> str:
        _, day, description, _ = self.names
        place = min(self.folders).relative_to(folder)
        count = f"{len(self.files)} file{'s' * (len(self.files) > 1)}{f' in {place}' if place.parts else ''}"
        return ", ".join(filter(None, (self.modality, day, description, count)))


def series_in(contents: DicomContents, wanted: str | int | None = None) -> dict[Path, Dataset]:
    """The images of one series in their instance order: that which is `wanted`, or else the folder's ultrasound."""
    folder, found = contents.path, _all_series(contents)
    if not found:
        for error in contents.broken.values():
            raise error
        raise InputError(f"{folder} holds no DICOM images. For a folder of frames over time, use `usregqa track`.")
    with reading(next(iter(found[0].files)), "DICOM", checked=True):
        chosen = found[0] if len(found) == 1 and wanted is None else _choice(folder, found, wanted)
    for path, error in contents.broken.items():
        # It may be one of the slices, or else the ultrasound that was meant.
        if path.parent in chosen.folders or (wanted is None and chosen.modality != "US"):
            raise error
    check_slice_count(folder, len(chosen.files))
    numbers = {}
    for path, header in chosen.files.items():
        with reading(path, "DICOM", checked=True):
            check_size(path, (stated(header, "Columns"), stated(header, "Rows")))
            numbers[path] = int(stated(header, "InstanceNumber") or 0)
    return {path: chosen.files[path] for path in sorted(numbers, key=numbers.__getitem__)}


def ultrasound_series(contents: DicomContents) -> list[tuple[dict[Path, Dataset], list[str]]]:
    """The files of each ultrasound series that has a place in space, and the names by which it can be chosen."""
    found = []
    for series in _all_series(contents):
        with reading(next(iter(series.files)), "DICOM", checked=True):
            if series.is_placed_ultrasound:
                found.append((series.files, [*series.names, series.names[1].replace("-", "")]))
    return found


def check_slice_count(path: Path, count: int) -> None:
    if count > MAX_SLICES:
        raise InputError(f"{path} has {count:,} slices or files; the limit is {MAX_SLICES:,}.")


def _all_series(contents: DicomContents) -> list[_Series]:
    """One series may be spread over several folders, or copied into several."""
    parts: dict[str, dict[Path, dict[Path, Dataset]]] = defaultdict(lambda: defaultdict(dict))
    for path, header in (contents.headers.get(IMAGE) or contents.headers.get(SEGMENTATION) or {}).items():
        with reading(path, "DICOM", checked=True):
            parts[str(stated(header, "SeriesInstanceUID"))][path.parent][path] = header
    return [series for own in parts.values() for series in _joined(list(own.values()))]


def _joined(parts: list[dict[Path, Dataset]]) -> list[_Series]:
    """A copy of a file counts once."""
    firsts: dict[str, Path] = {}
    files: dict[Path, Dataset] = {}
    for path, header in (each for part in parts for each in part.items()):
        first = firsts.setdefault(uid_in(header, "SOPInstanceUID"), path)
        if first != path and same_bytes(first, path):
            continue
        if first != path and len(parts) > 1:
            # Scripts and anonymisers give the same UIDs to different scans.
            return [series for part in parts for series in _joined([part])]
        files[path] = header
    return [_Series(files)]


def _choice(folder: Path, found: list[_Series], wanted: str | int | None) -> _Series:
    if wanted is None:
        images = [each for each in found if each.modality not in _DERIVED] or found
        likely = [each for each in images if each.is_placed_ultrasound] or images
        # Neither where a series lies nor its date tells which of several is meant.
        if len(likely) == 1:
            return likely[0]
        problem = f"{len(likely)} DICOM series"
    else:
        matches = [each for each in found if each.answers_to(str(wanted).strip())]
        matches = [each for each in matches if each.is_placed_ultrasound] or matches
        if len(matches) == 1:
            return matches[0]
        likely, problem = matches or found, f"{len(matches) or 'no'} DICOM series called {str(wanted)!r:.70}"

    def key(series: _Series) -> str:
        unique = (name for name in series.names if sum(each.answers_to(name) for each in found) == 1)
        return next(unique, series.names[-1])

    choices = [(key(each), each.label(folder)) for each in likely]
    listed = "; ".join(f"{name} ({label})" for name, label in choices[:_MOST_LISTED])
    error = SeveralSeries(
        f"{folder} holds {problem}: give a folder with one, or choose with --series (--moving-series for today's "
        f"image, series in Python) from {listed}{'; and more' if len(likely) > _MOST_LISTED else ''}."
    )
    error.choices = dict(choices)
    raise error
