"""The site's settings file: its action levels, its console's units and signs, and what its reports may name."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike, reading, small_file
from USRegQALib.settings import check_names, checked_number

FORMAT_VERSION = 1
VARIABLE = "USREGQA_SITE"
"""The environment variable that names the file wherever no other is given."""
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0}
CONSOLE_AXES = ("lateral", "longitudinal", "vertical", "yaw", "pitch", "roll")
_HOW_TO_WRITE = 'Write words in straight quotes, as "cm", numbers as 5.0, and paths with /, as "D:/qa".'


@dataclass(frozen=True)
class SiteSettings:
    """The fields are the file's keys. None of them alters a measured number."""

    no_move_below_mm: float | None = None
    set_up_again_above_mm: float | None = None
    """The action levels, for the length of the target's displacement."""
    console_unit: str = "mm"
    console_reversed: tuple[str, ...] = ()
    """Those of `CONSOLE_AXES` whose sign on the console is opposite to IEC 61217's."""
    chart_identifiers: bool = False
    """Whether results and reports carry the patient's ID, the scan's date, the fraction and the structure."""
    constancy_folder: str | None = None
    """Where `usregqa constancy` writes. While its last check has failed or is overdue, no result is accepted."""
    constancy_days: int = 31
    """For how many days after its own a check holds."""

    def __post_init__(self) -> None:
        if (folder := self.constancy_folder) is not None:
            if not isinstance(folder, str | os.PathLike) or not os.fspath(folder).strip():
                raise InputError(f"constancy_folder must be a folder's path, not {folder!r:.40}.")
            if re.search(r"[\x00-\x1f]", os.fspath(folder)):  # As "D:\temp" is read.
                raise InputError(f'constancy_folder reads as {folder!r:.60}: write its path with /, as "D:/qa".')
            object.__setattr__(self, "constancy_folder", os.fspath(folder))
        days = str(self.constancy_days) if isinstance(self.constancy_days, bool) else self.constancy_days
        object.__setattr__(self, "constancy_days", checked_number("constancy_days", days, Integral, 0, 400))
        if folder is None and days != SiteSettings.constancy_days:
            raise InputError("constancy_days needs a constancy_folder.")
        for name in ("no_move_below_mm", "set_up_again_above_mm"):
            if (level := getattr(self, name)) is not None:
                level = str(level) if isinstance(level, bool) else level
                object.__setattr__(self, name, checked_number(name, level, Real, 0.1, 100))
        if (self.no_move_below_mm or 0) >= (self.set_up_again_above_mm or float("inf")):
            raise InputError("no_move_below_mm must be less than set_up_again_above_mm.")
        if not isinstance(self.console_unit, str) or self.console_unit not in MM_PER_UNIT:
            raise InputError(f"console_unit must be {' or '.join(MM_PER_UNIT)}, not {self.console_unit!r:.40}.")
        axes = self.console_reversed
        if not isinstance(axes, list | tuple) or not all(axis in CONSOLE_AXES for axis in axes):
            raise InputError(f"console_reversed must be a list from {', '.join(CONSOLE_AXES)}, not {axes!r:.60}.")
        object.__setattr__(self, "console_reversed", tuple(axis for axis in CONSOLE_AXES if axis in axes))
        if not isinstance(self.chart_identifiers, bool):
            raise InputError(f"chart_identifiers must be true or false, not {self.chart_identifiers!r:.40}.")

    @property
    def for_a_result(self) -> "SiteSettings":
        """Those that a result's words depend on, and that it therefore keeps."""
        names = ("no_move_below_mm", "set_up_again_above_mm", "console_unit", "console_reversed")
        return SiteSettings(**{name: getattr(self, name) for name in names})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "SiteSettings":
        """A misspelt key is refused, or a level would silently not apply."""
        stored = dict(stored)
        if stored.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"Its format_version is not {FORMAT_VERSION}: update the extension to use it.")
        check_names(stored, cls, "site setting")
        return cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}


def read_site(site: SiteSettings | PathLike | None = None) -> SiteSettings:
    """Those given or in that TOML file; else those in the file that USREGQA_SITE names; else the defaults."""
    if isinstance(site, SiteSettings):
        return site
    if not (path := site or os.environ.get(VARIABLE)):
        return SiteSettings()
    with reading(path, "site settings"):
        try:
            site = SiteSettings.from_dict(tomllib.loads(text := small_file(path).decode("utf-8-sig")))
        except UnicodeDecodeError as error:
            raise InputError(f"The site settings {path} are not UTF-8 text: save the file as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            # Its repr shows what the eye cannot, such as a no-break space.
            at = re.search(r"at line (\d+)", str(error))
            line = ": " + repr(text.split("\n")[int(at[1]) - 1].strip("\r")[:80]) if at else ""
            raise InputError(f"The site settings {path} cannot be used. {error}{line}. {_HOW_TO_WRITE}") from error
        except InputError as error:
            raise InputError(f"The site settings {path} cannot be used. {error}") from error
    beside = site.constancy_folder and str(Path(path).absolute().parent / Path(site.constancy_folder).expanduser())
    return replace(site, constancy_folder=beside)
