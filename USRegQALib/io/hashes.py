"""The SHA-256 of input files, known to be that of the bytes which were read."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.formats import format_of, read_volume_header
from USRegQALib.io.reading import PathLike, cannot_read


@contextmanager
def hashed(paths: Mapping[str, PathLike]) -> Iterator[Mapping[str, str]]:
    """Each input's hash by its role, for a block that reads them. The block fails if one has changed by its end.

    An input is hashed when that is first asked for, or else as the block ends, so no reader's refusal waits for it.
    """
    hashes = _InputHashes({role: Path(path) for role, path in paths.items()})
    yield hashes
    for role in dict(hashes):
        hashes.check_unchanged(role)


def file_hash(path: PathLike) -> str:
    """A file's SHA-256. For a folder, or a header with its voxels elsewhere, that of its files' sorted hashes."""
    return files_hash(files_of(path))


def files_of(path: PathLike) -> set[Path]:
    """The files behind a path: a folder's and the DICOM files below it, or a header and its voxels."""
    path = Path(path)
    if path.is_dir():
        return _files_in(path)
    return {path, read_volume_header(path).data_path} if format_of(path) in ("NRRD", "MetaImage") else {path}


def _files_in(folder: Path) -> set[Path]:
    """Other files further down are left out, since results may be written there."""
    entries = set(folder.glob("[!.]*"))
    files = {each for each in entries if each.is_file()}
    if any(each.is_dir() for each in entries - files):
        from USRegQALib.io.dicom.contents import files_within, may_be_dicom

        files.update(each for each in files_within(folder) if each not in files and may_be_dicom(each))
    return files


class _InputHashes(Mapping[str, str]):
    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths
        self._hashes: dict[str, str] = {}
        self._stamps = {role: stamps([path]) for role, path in paths.items()}
        for role, path in paths.items():
            with suppress(InputError, OSError):  # The reader will say what is wrong.
                self._stamps[role] = stamps(files_of(path)) | self._stamps[role]

    def __getitem__(self, role: str) -> str:
        if role not in self._hashes:
            self.check_unchanged(role)
            self._hashes[role] = files_hash(self._stamps[role] or files_of(self._paths[role]))
        return self._hashes[role]

    def check_unchanged(self, role: str) -> None:
        path, before = self._paths[role], self._stamps[role]
        if stamps(files_of(path) if path.is_dir() else [path, *before]) != before:
            raise InputError(f"{path} changed while it was being read: run again once it is complete.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, ...]]:
    """What changes when a file is written or replaced. On POSIX, no program can set the time of that change back."""
    found: dict[Path, tuple[int, ...]] = {}
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                status = path.stat()
                found[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def files_hash(files: Iterable[Path]) -> str:
    hashes = []
    for path in files:
        try:
            if path.exists() and not path.is_file():  # A pipe would wait for ever.
                raise InputError(f"{path} is not a file.")
            with path.open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
        except OSError as error:
            raise cannot_read(error, path) from error
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()
