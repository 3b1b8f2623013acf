"""The site's action levels, console and chart identifiers on a single result."""

import json
from dataclasses import replace

import made_exports
import pytest

from USRegQALib import SiteSettings, Verdict, read_record
from USRegQALib.cli import main

SITE = 'set_up_again_above_mm = 6\nconsole_unit = "cm"\nconsole_reversed = ["vertical"]\nchart_identifiers = true'


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The target lies 7.1 mm from plan."""
    folder = tmp_path_factory.mktemp("site")
    made = made_exports.export(folder)
    (folder / "site.toml").write_text(SITE)
    command = ["register", str(made.planning), str(made.today), "--segment", "Prostate", "--out"]
    assert main([*command, str(folder / "plain")]) == 0
    assert main([*command, str(folder / "site"), "--site", str(folder / "site.toml")]) == 0
    return folder / "plain", folder / "site"


def test_the_settings_add_words_and_alter_no_number(runs):
    plain, site = (json.loads((each / "result.json").read_text()) for each in runs)
    assert {key for key in site if site[key] != plain.get(key)} == {"site", "chart"}
    without, page = ((each / "report.html").read_text() for each in runs)
    for words in ("SET THE PATIENT UP AGAIN", "lateral -0.3", "vertical -0.4", "ID-4711", "2020-01-15"):
        assert words in page
        assert words not in without


@pytest.mark.parametrize(
    ("levels", "verdict", "action"),
    [
        ((None, None), Verdict.ACCEPT, None),
        ((8, None), Verdict.ACCEPT, "no move"),
        ((2, 10), Verdict.ACCEPT, "move"),
        ((2, 5), Verdict.ACCEPT, "set up again"),
        ((2, 5), Verdict.REVIEW, "set up again"),
        ((8, None), Verdict.REVIEW, None),
        ((2, 5), Verdict.REJECT, None),
    ],
)
def test_a_doubtful_match_never_says_that_no_move_is_needed(runs, levels, verdict, action):
    record = read_record(runs[0] / "result.json")
    assert replace(record, found=replace(record.found, verdict=verdict), site=SiteSettings(*levels)).action == action
