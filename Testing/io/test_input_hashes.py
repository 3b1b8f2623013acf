"""A hash stands for the bytes that were read."""

import hashlib
import os

import pytest
from made_files import dicom_folder, itk_file, speckle

from USRegQALib import InputError, read_image
from USRegQALib.io import hashes
from USRegQALib.io.hashes import file_hash, hashed


def sha256(contents):
    return hashlib.sha256(contents).hexdigest()


def scan(folder, name, seed=0):
    """The input, and the file that holds some of its voxels."""
    voxels = speckle(3, 5, 6, seed=seed)
    if name == "series":
        return dicom_folder(folder / name, voxels, [(0, 0, 2 * k) for k in range(3)]), folder / name / "IM99"
    path = itk_file(folder / name, voxels, (2, 2, 2))
    return path, path.with_suffix(".raw") if name.endswith(("mhd", "nhdr")) else path


INPUTS = ["a.nrrd", "a.nii", "a.mhd", "a.nhdr", "series"]


@pytest.mark.parametrize("name", INPUTS)
def test_a_hash_is_the_manuals_and_outlives_a_later_change(tmp_path, name):
    path, _ = scan(tmp_path, name)
    each = sorted(sha256(file.read_bytes()) for file in tmp_path.rglob("*") if file.is_file())
    expected = each[0] if len(each) == 1 else sha256("".join(each).encode())
    assert file_hash(path) == expected
    with hashed({"fixed": path}) as taken:
        read_image(path)
    scan(tmp_path, name, seed=1)
    assert dict(taken) == {"fixed": expected} != {"fixed": file_hash(path)}


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("change", ["overwritten", "replaced with its date kept", "deleted"])
@pytest.mark.parametrize("hashed_first", [False, True])
def test_an_input_that_changes_while_it_is_read_gets_no_hash(tmp_path, name, change, hashed_first):
    path, voxel_file = scan(tmp_path, name)
    os.utime(voxel_file, (1e9, 1e9))
    other = voxel_file.read_bytes()[:-2] + b"\0\0"
    with pytest.raises(InputError, match=f"{name} changed while it was being read"), hashed({"fixed": path}) as taken:
        assert not hashed_first or taken["fixed"] == file_hash(path)
        read_image(path)
        if change == "overwritten":
            voxel_file.write_bytes(other)
        elif change == "deleted":
            voxel_file.unlink()
        else:
            (tmp_path / "new").write_bytes(other)
            os.utime(tmp_path / "new", (1e9, 1e9))
            (tmp_path / "new").replace(voxel_file)


def test_a_slice_that_arrives_while_its_series_is_read_is_noticed(tmp_path):
    path, first = scan(tmp_path, "series")
    with pytest.raises(InputError, match="changed while"), hashed({"fixed": path}):
        (path / "IM1").write_bytes(first.read_bytes())


def test_a_readers_refusal_does_not_wait_for_a_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "files_hash", lambda files: pytest.fail("hashed a file that was refused"))
    (tmp_path / "a.nrrd").write_text("not an image")
    for name, cause in (("a.nrrd", "not a readable NRRD"), ("gone.mha", "No such file")):
        with pytest.raises(InputError, match=cause), hashed({"fixed": tmp_path / name}):
            read_image(tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
@pytest.mark.parametrize("name", ["pipe.nrrd", "pipe.dcm"])
def test_a_pipe_is_refused_and_not_waited_on(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(InputError, match="is not a file"), hashed({"fixed": tmp_path / name}):
        pass
