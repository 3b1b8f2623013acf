"""What a user can state to resolve a conflict between DICOM headers. Light enough for `--help` to import."""

from collections.abc import Iterable

from USRegQALib.errors import InputError

CONFIRMATIONS = {
    "same_frame": "Both images are in the treatment room's frame of reference",
    "same_planning_frame": "The target and the plan share their image's frame of reference",
    "same_patient": "All the files are of one patient",
    "ignore_dates": "The planning image is the reference, whatever the dates say",
    "override_position": "The position that I give holds, whatever the files say",
    "override_isocentre": "The isocentre that I give holds, whatever the plan says",
    "override_spacing": "The spacing that I give holds, whatever the files say",
}


def checked_confirmations(names: Iterable[str] | str) -> tuple[str, ...]:
    """Each once, in a fixed order. A name may be written as its option is."""
    given = {str(name).strip().lstrip("-").replace("-", "_") for name in ([names] if isinstance(names, str) else names)}
    for name in sorted(given - CONFIRMATIONS.keys()):
        raise InputError(f"{name!r:.40} is not something to confirm: choose from {', '.join(CONFIRMATIONS)}.")
    return tuple(name for name in CONFIRMATIONS if name in given)


def option_for(name: str) -> str:
    return f"--{name.replace('_', '-')}"
