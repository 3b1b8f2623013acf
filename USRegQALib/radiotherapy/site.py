"""What a site's settings add to a result in words. They never alter its numbers."""

import numpy as np

from USRegQALib.io.site import MM_PER_UNIT, SiteSettings
from USRegQALib.radiotherapy.couch import AXES, Correction
from USRegQALib.result import Result

NO_MOVE, MOVE, SET_UP_AGAIN = "no move", "move", "set up again"


def action(site: SiteSettings, displacement: Result) -> str | None:
    """What the action levels call for. None if the site has set none. The length counts as it is shown."""
    low, high, length_mm = site.no_move_below_mm, site.set_up_again_above_mm, _length_mm(displacement)
    if low is None and high is None:
        return None
    return SET_UP_AGAIN if high and length_mm > high else NO_MOVE if low and length_mm < low else MOVE


def action_in_words(site: SiteSettings, displacement: Result) -> str | None:
    """A sentence where a level applies."""
    lies, called_for = f"the target lies {_length_mm(displacement):.1f} mm from plan", action(site, displacement)
    if called_for == SET_UP_AGAIN:
        return f"SET THE PATIENT UP AGAIN: {lies}, over the site's action level of {site.set_up_again_above_mm:g} mm."
    if called_for == NO_MOVE:
        return f"No move is needed: {lies}, under the site's action level of {site.no_move_below_mm:g} mm."
    return None


def on_console(site: SiteSettings, correction: Correction) -> str | None:
    """The correction in the console's units and signs, where those are not IEC 61217's in millimetres."""
    if site.console_unit == "mm" and not site.console_reversed:
        return None
    parts = []
    for field in list(AXES)[: correction.degrees_of_freedom]:
        axis, _, unit = field.partition("_")
        value = round(getattr(correction, field), 1) * (-1 if axis in site.console_reversed else 1)
        shift = f"{value / MM_PER_UNIT[site.console_unit]:+z.{1 + (site.console_unit == 'cm')}f} {site.console_unit}"
        parts.append(f"{axis} {shift if unit == 'mm' else f'{value:+z.1f} degrees'}")
    return f"On the site's console: {', '.join(parts)}."


def _length_mm(displacement: Result) -> float:
    return round(float(np.linalg.norm(displacement.shift_lps_mm)), 1)
