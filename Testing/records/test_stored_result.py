"""result.json as earlier releases wrote it. These files are never made again."""

import json
from pathlib import Path

import pytest

from USRegQALib import Couch, InputError, read_result, read_transform
from USRegQALib.words import summary

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", ["result-0.1.0.json"])
def test_a_stored_result_opens_and_still_means_the_same(name):
    record, result = json.loads((STORED / name).read_text()), read_result(STORED / name)
    assert read_transform(STORED / name).tolist() == record["fixed_to_moving_lps"]
    assert result.shift_lps_mm == pytest.approx(record["shift_lps_mm"])
    assert (result.verdict, result.error_bound_mm) == (record["verdict"], record["error_bound_mm"])
    assert result.opinions["forest"].score == record["opinions"]["forest"]["score"]
    assert "Verdict: ACCEPT" in summary(result)
    correction = Couch.from_stored(record).correction(result)
    for axis in ("lateral_mm", "longitudinal_mm", "vertical_mm"):
        assert getattr(correction, axis) == pytest.approx(record["couch"][axis])


def test_a_result_from_a_newer_release_is_refused_as_such(tmp_path):
    record = json.loads((STORED / "result-0.1.0.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="newer USRegQA"):
        read_result(tmp_path / "result.json")
