import json
import re

import numpy as np
import pytest
import sequence_files as files
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from USRegQALib import InputError, open_sequence, read_image
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan, read_fan

NRRD = [
    *("type: uint8", "dimension: 4", "sizes: 7 6 5 4", "kinds: domain domain domain list", "space: LPS"),
    *("space directions: (2,0,0) (0,2,0) (0,0,2) none", "space origin: (1,2,3)", "axis 3 index values:=0 1 2 3"),
]
FAN = {
    **{"format_version": 1, "samples": 7, "lines": 6, "planes": 5, "first_range_mm": 78, "range_step_mm": 1},
    **{"first_line_deg": 14, "line_step_deg": 2, "first_plane_deg": 2, "plane_step_deg": 2, "motor_offset_mm": 15},
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("samples"), files.volumes()
    files.write_nrrd(folder / "a.seq.nrrd", NRRD, frames.tobytes())
    files.write_nrrd(folder / "raw.seq.nrrd", NRRD, frames.tobytes(), "raw")
    files.write_itk_4d(folder / "a.nii", frames)
    files.write_itk_4d(folder / "a.mha", frames)
    fields = [{"Timestamp": index, "ProbeToTrackerTransform": rigid.compose((index, 0, 0))} for index in range(4)]
    files.write_plus(folder / "a.igs.mha", frames.reshape(4, 30, 7), fields)
    files.write_calibration(folder / "probe.xml", np.diag([0.5, 0.5, 0.5, 1]))
    files.save(files.cine(frames.reshape(4, 30, 7), FrameTime=50), folder / "a.dcm")
    (folder / "fan.json").write_text(json.dumps(FAN))
    return folder


def read_all(samples, name, content):
    """Read a changed copy of a sample in its place."""
    path = samples / f"changed-{name}"
    path.write_bytes(content)
    if name == "fan.json":
        return list(open_sequence(samples / "a.nii", fan=path))
    if name == "probe.xml":
        return list(open_sequence(samples / "a.igs.mha", calibration=path))
    return list(open_sequence(path, calibration=samples / "probe.xml" if ".igs" in name else None))


SEQUENCES = ["a.seq.nrrd", "raw.seq.nrrd", "a.nii", "a.mha", "a.igs.mha", "a.dcm"]


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_file_cut_short_gives_its_whole_frames_and_marks_the_rest(samples, name):
    frames = read_all(samples, name, (samples / name).read_bytes()[:-300])
    assert [frame.image is not None for frame in frames] == [True, True, False, False]
    np.testing.assert_array_equal(frames[1].image.voxels.ravel(), files.volumes()[1].ravel())
    assert "cut short" in frames[2].problem


@pytest.mark.parametrize("name", ["a.seq.nrrd", "a.igs.mha"])
def test_damage_within_compressed_voxels_is_reported(samples, name):
    content = bytearray((samples / name).read_bytes())
    content[-100] ^= 1
    assert re.search("damaged|cut short", read_all(samples, name, content)[-1].problem)


ODD_WORDS = [
    b"",
    b"0",
    b"-1",
    b"nan",
    b"inf",
    b"1e308",
    b"9" * 30,
    b"none",
    b"list",
    b"vector",
    b"\x00\xff",
    b"1 1",
    b"[]",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*SEQUENCES, "probe.xml", "fan.json"])
@settings(max_examples=60)
@given(st.data())
def test_any_change_to_a_file_gives_frames_or_one_line(samples, name, draws):
    pieces = re.split(rb"([\w.+-]+)", (samples / name).read_bytes())
    for _ in range(draws.draw(st.integers(1, 3))):
        place = draws.draw(st.integers(0, min(len(pieces) - 1, 260)))
        pieces[place] = draws.draw(
            st.sampled_from(ODD_WORDS) | st.binary(min_size=len(pieces[place]), max_size=len(pieces[place]))
        )
    try:
        frames = read_all(samples, name, b"".join(pieces)[: draws.draw(st.none() | st.integers(0, 900))])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(np.isfinite(frame.time_s) and (frame.image is None) == bool(frame.problem) for frame in frames)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("sizes: 7 6 5 4", "sizes: 7 6 5 100001", "100,001 frames; the limit is 100,000"),
        ("sizes: 7 6 5 4", "sizes: 7000 6000 5000 4", "the limit is"),
        ("=0 1 2 3", "=0 2 1 3", "backwards at frame 2.*--frame-rate"),
        ("=0 1 2 3", "=0 1 2", "3 time stamps for 4 frames"),
        ("=0 1 2 3", "=0 nan 2 3", "no usable time stamp for frame 1"),
        ("encoding: gzip", "encoding: hex", "encoding 'hex'"),
        ("space: LPS", 'space units: "ft" "ft" "ft"', "units of length"),
        ("space: LPS", "data file: gone.raw", "gone.raw"),
    ],
)
def test_a_header_that_cannot_be_used_is_refused_with_its_cause(samples, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_all(samples, "a.seq.nrrd", (samples / "a.seq.nrrd").read_bytes().replace(old.encode(), new.encode()))


def test_centimetres_are_converted_and_an_index_that_is_not_time_gives_no_stamps(tmp_path):
    lines = [*NRRD, 'space units: "cm" "cm" "cm"', 'units: "" "" "" "%"']
    recording = open_sequence(files.write_nrrd(tmp_path / "a.seq.nrrd", lines, files.volumes().tobytes()))
    np.testing.assert_allclose(next(iter(recording)).image.geometry.to_lps((1, 1, 1)), (30, 40, 50))
    assert not recording.timed


@pytest.mark.parametrize("name", ["still.nrrd", "still.mha", "still.nii"])
def test_a_volume_is_not_taken_for_a_sequence(tmp_path, name):
    sitk.WriteImage(files.itk_volume(files.volumes()[0]), str(tmp_path / name))
    with pytest.raises(InputError, match="single image"):
        open_sequence(tmp_path / name)


def test_an_empty_folder_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(InputError, match="no frames"):
        open_sequence(tmp_path)
    with pytest.raises(InputError, match=r"gone\.seq\.nrrd"):
        open_sequence(tmp_path / "gone.seq.nrrd")


def test_a_fan_description_places_samples_as_worked_out_on_paper(samples, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(files.volumes()[0]), str(tmp_path / "raw.nrrd"))
    still = read_image(tmp_path / "raw.nrrd", fan=samples / "fan.json")
    for image in (still, next(iter(open_sequence(samples / "a.nii", fan=samples / "fan.json"))).image):
        # A range of 80 mm, at 20 degrees in a plane at 10 degrees.
        np.testing.assert_allclose(image.geometry.to_lps((2, 3, 4)), (27.362, 10.449, 59.261), atol=1e-3)
        assert not image.patient_axes
    assert describe_fan(still) == FAN


def test_a_fan_description_may_write_its_whole_numbers_with_a_decimal_point(tmp_path):
    (tmp_path / "fan.json").write_text(json.dumps({name: float(value) for name, value in FAN.items()}))
    stored = describe_fan(read_fan(tmp_path / "fan.json").place(files.volumes()[0]))
    assert stored == FAN and type(stored["samples"]) is int


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"motor_offset_mm": None}, "lacks motor_offset_mm"),
        ({"motor_ofset_mm": 1}, "unknown key"),
        ({"range_step_mm": "0.5 mm"}, "range_step_mm must be a number"),
        ({"line_step_deg": 20}, "between -90 and 90"),
        ({"format_version": 2}, "newer"),
        ({"format_version": 2.0}, "newer"),
        *(({"samples": odd}, "samples must be a whole number") for odd in (7.5, True, "7", np.nan, np.inf)),
        ({"probe_to_lps": np.diag([2, 1, 1, 1]).tolist()}, "not rigid"),
        ({"samples": 6, "lines": 7}, "7 x 6 x 5 voxels, but its fan has 6 x 7 x 5"),
    ],
)
def test_a_fan_description_that_would_bend_distances_is_refused(tmp_path, change, cause):
    (tmp_path / "fan.json").write_text(json.dumps({k: v for k, v in (FAN | change).items() if v is not None}))
    with pytest.raises(InputError, match=cause):
        read_fan(tmp_path / "fan.json").place(files.volumes()[0])
