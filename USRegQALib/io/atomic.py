"""Output that appears whole or not at all, and never in the place of an input."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike

_RECORD_START = re.compile(rb'{\r?\n  "format_version"')
"""Of a record of any kind and version, whatever its name, and even if the rest is damaged."""


@contextmanager
def whole_files(folder: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill. Its files move into `folder` together if the block ends well; else none does."""
    folder = Path(folder)
    # Beside the destination, since a rename is atomic only within one file system.
    work = folder / f".unfinished-{uuid.uuid4().hex[:12]}"
    try:
        (work / "new").mkdir(parents=True)
        yield work / "new"
        files = sorted((work / "new").iterdir())
        check_replaceable([folder / file.name for file in files], inputs)
        for file in files:
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        _swap_in(files, folder, work)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(work, ignore_errors=True)


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` if the block ends well, unless that is a record."""
    path = Path(path)
    if _is_record(path):
        raise InputError(f"Writing {path} would replace a stored result: choose another name.")
    with whole_files(path.parent, inputs) as staging:
        yield staging / path.name


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    """Write UTF-8, with the line ends as given."""
    with whole_file(path, inputs) as temporary:
        temporary.write_bytes(utf8(text))


def utf8(text: str) -> bytes:
    """A name from the command line or the file system may hold bytes that are not text."""
    return text.encode(errors="backslashreplace")


def check_replaceable(outputs: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    """Refuse outputs that would replace an input or a folder, or land in a folder that is an input."""
    sources = {_identity(source) for source in inputs} - {None}
    for output in outputs:
        if os.path.isdir(output):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            raise InputError(f"Cannot write {output}: a folder has that name.")
        if _identity(output) in sources or _identity(output.parent) in sources:
            raise InputError(f"Writing {output} would change an input: choose another place for the output.")


def check_outside(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output at any depth within an input, for the tasks that read a folder's subfolders too."""
    if {Path(each).resolve() for each in inputs}.intersection(Path(output).resolve().parents):
        raise InputError(f"Writing {output} would change an input folder: choose a place outside it.")


def _is_record(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return bool(_RECORD_START.match(stream.read(32)))
    return False


def _identity(path: PathLike) -> tuple[int, int] | None:
    """The same for every spelling of a path and every link to it."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _swap_in(files: list[Path], folder: Path, aside: Path) -> None:
    """Every earlier file leaves before a new one arrives, so that not even a kill mixes the files of two runs."""
    earlier = [folder / file.name for file in files if (folder / file.name).exists()] if len(files) > 1 else []
    moves = [(file, aside / f"old-{file.name}") for file in earlier] + [(file, folder / file.name) for file in files]
    try:
        for source, destination in moves:
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if destination.exists() and not source.exists():
                destination.replace(source)
        raise
