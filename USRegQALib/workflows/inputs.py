"""The two images and the target that a task works on, and reading them from files."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.hashes import hashed
from USRegQALib.io.images import read_images
from USRegQALib.io.manifest import FILE_ROLES, Entry
from USRegQALib.io.reading import InputWarning, PathLike
from USRegQALib.io.spacing import check_one_spacing
from USRegQALib.io.targets import read_target
from USRegQALib.radiotherapy.conflicts import conflicts
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.records.provenance import Origin, Provenance


@dataclass(frozen=True, eq=False)
class ImagePair:
    fixed: Image
    moving: Image
    target: Target | None = None
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        if self._holds_images:
            if self.origin.options.get("moving_spacing_mm") is None:
                check_one_spacing(self.fixed, self.moving)
            # Reports must show today's image where the engine takes it to be.
            object.__setattr__(self, "moving", self.moving.beside(self.fixed))

    @property
    def _holds_images(self) -> bool:
        """Anything else is for the engine to refuse."""
        return isinstance(self.fixed, Image) and isinstance(self.moving, Image)

    @property
    def headers(self) -> HeaderFindings:
        return HeaderFindings.of(self.fixed, self.moving, self.target) if self._holds_images else HeaderFindings()

    def couch(self, *given: Any, **named: Any) -> Couch | None:
        """The set-up with the arguments of `Couch`, where the treatment plan gives whatever is left out."""
        return Couch.planned(self.headers, *given, **named)

    def provenance(self, models: Mapping[str, str]) -> Provenance:
        return Provenance.of(self.origin, models, fixed=self.fixed, moving=self.moving)


@dataclass(frozen=True)
class PairFiles:
    """The options are those of `read_image` and `read_target`. `spacing_mm` serves today's too, by default."""

    fixed: PathLike
    moving: PathLike
    target: PathLike | None = None
    fan: PathLike | None = None
    spacing_mm: ArrayLike | None = None
    moving_spacing_mm: ArrayLike | None = None
    segment: str | None = None
    """Without a `target`, a structure in the folder `fixed`."""
    plan: PathLike | None = None
    """An RT Plan. By default, any in the folder `fixed` or `target`."""
    moving_plan: PathLike | None = None
    """An RT Plan or a structure set with the isocentre in today's image. It is never used unless named here."""
    series: str | None = None
    moving_series: str | None = None

    @classmethod
    def of(cls, entry: Entry) -> Self:
        """A manifest's row."""
        spacing_mm = None if entry.spacing_mm is None else (entry.spacing_mm,)
        names = (*FILE_ROLES, "segment", "series", "moving_series")
        return cls(spacing_mm=spacing_mm, **{name: getattr(entry, name) for name in names})

    @property
    def by_role(self) -> dict[str, PathLike]:
        return {role: path for role in FILE_ROLES if (path := getattr(self, role))}

    @property
    def spacings_mm(self) -> dict[str, Any]:
        today = self.spacing_mm if self.moving_spacing_mm is None else self.moving_spacing_mm
        return {"fixed": self.spacing_mm, "moving": today}

    def origin(self, hashes: Mapping[str, str]) -> Origin:
        names = ("spacing_mm", "moving_spacing_mm", "segment", "series", "moving_series")
        return Origin(hashes, {name: getattr(self, name) for name in names})

    def read(self, more_hashes: Mapping[str, str] | None = None) -> ImagePair:
        """`more_hashes` are those of the task's other files, such as "initial" or "landmarks"."""
        with hashed(self.by_role) as hashes:
            fixed, moving = read_images(
                (Path(self.fixed), self.spacings_mm["fixed"], self.series),
                (Path(self.moving), self.spacings_mm["moving"], self.moving_series),
                fan=self.fan,
            )
            try:
                fixed, target = self.planning(fixed)
            except InputError as error:
                if self.target is None and self._outlined_in(self.moving) and not self._outlined_in(self.fixed):
                    raise InputError(
                        f"The structure {self.segment!r} is in {self.moving} and not in {self.fixed}, so the two seem "
                        "to be swapped: give the planning folder first, and today's second."
                    ) from error
                raise
            moving = with_optional_plan(moving, self.moving_plan)
        return ImagePair(fixed, moving, target, self.origin({**hashes, **(more_hashes or {})}))

    def planning(self, fixed: Image) -> tuple[Image, Target | None]:
        """The planning image with its treatment plan, and its target."""
        within = self.fixed if self.segment is not None and Path(self.fixed).is_dir() else None
        target = optional_target(within if self.target is None else self.target, fixed, self.segment)
        if self.plan is None and self.target is not None and Path(self.target).is_dir():
            from USRegQALib.io.dicom.contents import DicomContents
            from USRegQALib.io.dicom.rt.plan import with_plan_among

            return with_plan_among(fixed, DicomContents.of(Path(self.target))), target
        return with_optional_plan(fixed, self.plan), target

    def _outlined_in(self, folder: PathLike) -> bool:
        if self.segment is None or not Path(folder).is_dir():
            return False
        from USRegQALib.io.dicom.contents import DicomContents
        from USRegQALib.io.dicom.rt.structures import named, structures_in

        return bool(named(structures_in(DicomContents.of(Path(folder))), self.segment))


def with_optional_plan(image: Image, plan: PathLike | None) -> Image:
    if plan is None:
        return image
    from USRegQALib.io.dicom.rt.plan import with_plan

    return with_plan(image, plan)


def optional_target(path: PathLike | None, fixed: Image, segment: str | None) -> Target | None:
    if segment is not None and path is None:
        raise InputError("--segment picks from the file given with --target: add that.")
    return None if path is None else read_target(path, fixed, segment)


def with_header_doubts(provenance: Provenance, headers: HeaderFindings) -> Provenance:
    """For a task that gives no couch move, and so has none to withhold."""
    doubts = [each.finding for each in conflicts(headers, None) if each.is_between_files]
    for doubt in doubts:
        warnings.warn(doubt, InputWarning, stacklevel=3)
    return replace(provenance, notes=(*provenance.notes, *doubts))


def hashed_models(options: Mapping[str, Any]) -> AbstractContextManager[Mapping[str, str]]:
    """Around work in which the engine reads the user's own model files."""
    return hashed({name: path for name in ("site_model", "patch_network") if (path := options.get(name))})
