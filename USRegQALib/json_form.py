"""What the stored forms of results, tracks, commissionings and studies share."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from USRegQALib.errors import InputError

FORMAT_VERSION = 2


def plain(value: Any) -> Any:
    """Dataclasses, arrays and tuples as JSON's own values. JSON has no infinity and no NaN, so those become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
    return {key: plain(each) for key, each in value.items()} if isinstance(value, Mapping) else list(map(plain, value))


def as_tuples(value: Any) -> Any:
    """JSON's lists, however deep, as they were before they were stored."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


@contextmanager
def opening(stored: Mapping[str, Any], noun: str) -> Iterator[None]:
    """Around the parsing of a stored form: refuse one that is newer than this code, or not whole."""
    try:
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"This {noun} was stored by a newer USRegQA: update the extension to open it.")
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"This is not a whole USRegQA {noun} ({type(error).__name__}: {error}).") from error
