"""The two images and the target that a task works on, and reading them from files."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.hashes import hashed
from USRegQALib.io.images import read_images
from USRegQALib.io.reading import PathLike
from USRegQALib.io.spacing import check_one_spacing
from USRegQALib.io.targets import read_target
from USRegQALib.records.provenance import Origin, Provenance


@dataclass(frozen=True, eq=False)
class ImagePair:
    fixed: Image
    moving: Image
    target: Target | None = None
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        if isinstance(self.fixed, Image) and isinstance(self.moving, Image):
            if self.origin.options.get("moving_spacing_mm") is None:
                check_one_spacing(self.fixed, self.moving)
            # Reports must show today's image where the engine takes it to be.
            object.__setattr__(self, "moving", self.moving.beside(self.fixed))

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

    @property
    def by_role(self) -> dict[str, PathLike]:
        return {role: path for role in ("fixed", "moving", "target", "fan") if (path := getattr(self, role))}

    @property
    def spacings_mm(self) -> dict[str, Any]:
        today = self.spacing_mm if self.moving_spacing_mm is None else self.moving_spacing_mm
        return {"fixed": self.spacing_mm, "moving": today}

    def origin(self, hashes: Mapping[str, str]) -> Origin:
        options = {name: getattr(self, name) for name in ("spacing_mm", "moving_spacing_mm", "segment")}
        return Origin(hashes, options)

    def read(self, more_hashes: Mapping[str, str] | None = None) -> ImagePair:
        """`more_hashes` are those of the task's other files, such as "initial" or "landmarks"."""
        with hashed(self.by_role) as hashes:
            sources = ((Path(getattr(self, role)), given) for role, given in self.spacings_mm.items())
            fixed, moving = read_images(*sources, fan=self.fan)
            target = optional_target(self.target, fixed, self.segment)
        return ImagePair(fixed, moving, target, self.origin({**hashes, **(more_hashes or {})}))


def optional_target(path: PathLike | None, fixed: Image, segment: str | None) -> Target | None:
    if segment is not None and path is None:
        raise InputError("--segment picks from the file given with --target: add that.")
    return None if path is None else read_target(path, fixed, segment)


def hashed_models(options: Mapping[str, Any]) -> AbstractContextManager[Mapping[str, str]]:
    """Around work in which the engine reads the user's own model files."""
    return hashed({name: path for name in ("site_model", "patch_network") if (path := options.get(name))})
