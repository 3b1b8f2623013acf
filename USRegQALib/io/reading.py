"""What every reader shares: one clear line for a file that cannot be read, and no noise from the libraries."""

import json
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 64 * 1024**2
"""For headers, JSON and transforms in text."""

_STDERR = 2
_stderr_lock = threading.RLock()


class InputWarning(UserWarning):
    """A file was used as it stands, but may not mean what it says."""


@contextmanager
def reading(path: PathLike, kind: str, checked: bool = False) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is parsed as a `kind` file into an InputError.

    `checked` says that the file has been opened in this way before.
    """
    try:
        if not checked:
            status = os.stat(path)  # noqa: PTH116 - A series has many files, and a Path for each takes as long again.
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is not a file.")
            if not status.st_size:
                raise InputError(f"{path} is empty.")
            # ITK reports a file that it may not open as one that it cannot parse.
            os.close(os.open(path, os.O_RDONLY))
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"There is not enough memory to read {path}.") from error
    except Exception as error:  # Parsers raise nearly every type on damaged input.
        if isinstance(error, OSError) and error.filename:
            raise cannot_read(error, path) from error
        raise InputError(
            f"{path} is not a readable {kind} file: it is damaged, cut short or of another kind."
        ) from error


def cannot_read(error: OSError, path: PathLike) -> InputError:
    """It names the file that failed, which may be one within `path` or beside it."""
    return InputError(f"Cannot read {error.filename or path}: {error.strerror}.")


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Mute the process's stderr, to which ITK's C libraries print directly. Threads take turns, so keep it short."""
    with _stderr_lock, ExitStack() as undo:
        # A windowed program on Windows has no stderr to mute.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            saved = os.dup(_STDERR)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, _STDERR)
            os.dup2(nowhere.fileno(), _STDERR)
        yield


def name_for_itk(path: PathLike) -> str:
    """SimpleITK aborts the process on a name that is not text, such as a Latin-1 one from an old archive."""
    try:
        return os.fspath(path).encode().decode()
    except UnicodeEncodeError as error:
        raise InputError(f"The path {path} is not valid UTF-8: rename the file or its folder.") from error


def small_file(path: PathLike) -> bytes:
    """The bytes of a text file. Call it within `reading`."""
    if Path(path).stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 1024**2} MB for a file of this kind.")
    return Path(path).read_bytes()


def read_json(path: PathLike) -> Any:
    with reading(path, "JSON"):
        try:
            return json.loads(small_file(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is not valid JSON, at line {error.lineno}: {error.msg}.") from error
