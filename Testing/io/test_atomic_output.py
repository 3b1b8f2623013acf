"""Output is whole or absent, and inputs stay as they are."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from USRegQALib import InputError
from USRegQALib.io.atomic import whole_files, write_text

NAMES = ("a.txt", "b.txt", "c.txt")
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX links, signals and limits")


def contents(folder):
    return {path.name: path.read_text() if path.is_file() else "folder" for path in folder.iterdir()}


def write_all(folder, text, inputs=()):
    with whole_files(folder, inputs) as staging:
        for name in NAMES:
            (staging / name).write_text(text)


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_a_set_replaces_its_earlier_files_and_leaves_others_alone(tmp_path):
    write_all(folder := tmp_path / "new" / "folder", "old")
    write_text(folder / "notes", "mine")
    write_all(folder, "new")
    assert contents(folder) == dict.fromkeys(NAMES, "new") | {"notes": "mine"}


def test_a_failure_while_writing_changes_nothing(tmp_path):
    write_all(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), whole_files(tmp_path) as staging:
        (staging / "a.txt").write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == dict.fromkeys(NAMES, "old")


@pytest.mark.parametrize("failing", range(6))
def test_a_rename_that_fails_as_on_a_locked_file_is_undone(tmp_path, monkeypatch, failing):
    write_all(tmp_path, "old")
    rename, calls = Path.replace, iter(range(99))

    def locked(source, destination):
        if next(calls) == failing:
            raise PermissionError(13, "The file is in use")
        return rename(source, destination)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match="in use"):
        write_all(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(NAMES, "old")


@posix
@pytest.mark.parametrize("fatal", range(6))
def test_a_kill_at_any_moment_neither_mixes_two_runs_nor_loses_the_earlier(tmp_path, fatal):
    script = """
import os, sys
from pathlib import Path
from USRegQALib.io.atomic import whole_files
rename, calls = Path.replace, iter(range(99))
Path.replace = lambda *paths: os.kill(os.getpid(), 9) if next(calls) == int(sys.argv[2]) else rename(*paths)
with whole_files(sys.argv[1]) as staging:
    for name in sys.argv[3:]:
        (staging / name).write_text("new")
"""
    write_all(tmp_path, "old")
    assert python(script, tmp_path, fatal, *NAMES).returncode == -9
    assert len({path.read_text() for path in tmp_path.glob("?.txt")}) <= 1
    assert [path.read_text() for path in tmp_path.rglob("*.txt")].count("old") == 3


@posix
def test_an_input_is_not_replaced_under_any_of_its_names(tmp_path):
    write_all(folder := tmp_path / "data", "input")
    (tmp_path / "shortcut").symlink_to(folder)
    for source in (folder / "b.txt", tmp_path / "shortcut" / "b.txt", folder / ".." / "data" / "b.txt", folder):
        with pytest.raises(InputError, match="would change an input"):
            write_all(folder, "output", [source])
    assert contents(folder) == dict.fromkeys(NAMES, "input")


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    write_text(tmp_path / "file", "")
    with pytest.raises(InputError, match="Cannot write to"):
        write_all(tmp_path / "file", "")
    (tmp_path / "b.txt").mkdir()
    with pytest.raises(InputError, match="a folder has that name"):
        write_all(tmp_path, "")
    assert contents(tmp_path) == {"file": "", "b.txt": "folder"}


@posix
def test_a_full_disk_leaves_the_earlier_file_whichever_library_writes(tmp_path):
    script = """
import resource, sys
import numpy as np
from USRegQALib import Image, InputError, write_image, write_transform
from USRegQALib.io.atomic import write_text
image = Image.from_array(np.random.default_rng(0).random((9, 9, 9)), 0.5)
for path in sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (60 if "transform" in path else 3000, -1))
    try:
        if "transform" in path:
            write_transform(path, np.eye(4))
        else:
            write_text(path, "x" * 9999) if path.endswith("json") else write_image(path, image)
    except InputError as error:
        print(error)
"""
    names = ("a.nrrd", "a.mha", "a.nii", "a.nii.gz", "a.json", "transform.tfm", "transform.mat")
    for name in names:
        write_text(tmp_path / name, "old")
    done = python(script, *(tmp_path / name for name in names))
    assert (done.stderr, done.stdout.count("Cannot write to")) == ("", len(names))
    assert contents(tmp_path) == dict.fromkeys(names, "old")
