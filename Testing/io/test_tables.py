import csv
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from USRegQALib import InputError
from USRegQALib.io import table
from USRegQALib.io.csv_out import csv_text
from USRegQALib.io.landmarks import read_landmarks
from USRegQALib.io.manifest import BadRow, Entry, read_manifest
from USRegQALib.io.reading import InputWarning

HEADER = "case,patient,fixed,moving,target,reference_left_mm,reference_posterior_mm,reference_superior_mm\n"
ROWS = "a,Müller,plan.nrrd,day/1.nrrd,t.nrrd,1.25,-2.5,4\nb,007,plan.nrrd,day/2.nrrd,,,,\n"
CLEAN = HEADER + ROWS
LANDMARKS = "name,fixed_x,fixed_y,fixed_z,moving_x,moving_y,moving_z\napex,1,2,3,4,5,6.5\nbase,-1,0,0,0,0,0\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("研究 ü") / "cases.csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_a_manifest_gives_paths_relative_to_itself(saved):
    path = saved(CLEAN)
    first, second = read_manifest(path)
    assert (first.case, first.patient, first.reference_lps_mm) == ("a", "Müller", (1.25, -2.5, 4))
    assert (first.moving, first.target) == (path.parent / "day" / "1.nrrd", path.parent / "t.nrrd")
    assert (second.patient, second.target, second.reference_lps_mm) == ("007", None, None)


@pytest.mark.parametrize(
    "variant",
    [
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.25", "1,250").replace("2.5", "2,5"),
        'The "spring study; case list\n\n' + CLEAN + "\n,,,,\n  \n",
        HEADER.upper().replace("_MM", " (mm)").replace("_", " ") + ROWS,
        CLEAN.replace(",", ", ").replace("\n", ",\n"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")[::-1]) for line in CLEAN.splitlines()),
        CLEAN.replace("day/", "day\\").replace("-2.5", "\N{MINUS SIGN}25e-1 mm").replace(",,,,", ",,n/a,NA,"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_manifest_as_spreadsheets_save_it_reads_like_the_clean_one(saved, variant):
    assert read_manifest(saved(variant)) == read_manifest(saved(CLEAN))


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ("c,p,,m.nrrd", "line 4 has nothing under fixed"),
        ("A,p,f,m", "line 4 repeats the name"),
        ("c,p,f,m,,1,2,", "has no reference_superior_mm"),
        ("c,p,f,m,,(1),2,3", "reference_left_mm is '(1)', not a number"),
        ("c,p,f,m,,1e999,2,3", "not a number"),
        ('c,p,f,m,,"1,250",2,3', "decimals or thousands"),
        ("c,p,f,m,,1,5,2,5,3,5", "more cells than the header"),
    ],
)
def test_a_bad_row_names_its_fault_and_spares_the_others(saved, row, why):
    *good, bad = read_manifest(saved(CLEAN + row))
    assert [type(entry) for entry in (*good, bad)] == [Entry, Entry, BadRow]
    assert why in bad.error


def test_no_part_of_a_row_is_dropped_in_silence(saved):
    (entry,) = read_manifest(saved("case,fixed,moving,Isocenter X,Isocenter Y,Isocenter Z\na,f,m,1,2,3"))
    assert entry.isocentre_lps == (1, 2, 3)
    with pytest.warns(InputWarning, match=r"columns that are not used: 'Mask'\.$"):
        read_manifest(saved("case,fixed,moving,Mask,\na,f,m,t,"))
    (bad,) = read_manifest(saved("case,fixed,moving,target,segment\na,f,m,,Prostate"))
    assert "names a segment, but no target" in bad.error


def test_a_caller_can_require_more_columns(saved):
    path = saved("case,patient,fixed,moving,transform\na,p,f,m,a.tfm\nb,p,f,m,\n")
    good, bad = read_manifest(path, required=("patient", "transform"))
    assert good.transform == path.parent / "a.tfm"
    assert "nothing under transform" in bad.error


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("moving", "daily"), "no column named moving"),
        (CLEAN.replace("target", "Fixed"), "more than one column named fixed"),
        (CLEAN.replace("a,M", 'a,"M'), "line 2 cannot be read; check its quotation marks"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        pytest.param(HEADER + "a,,f,m\n" * (table.MAX_ROWS + 1), "over 100,000 rows", id="rows"),
        pytest.param(bytes(table.MAX_BYTES + 1), "over 32 MB", id="bytes"),
    ],
)
def test_an_unusable_table_is_refused_with_the_cause(saved, content, why):
    with pytest.raises(InputError, match=why):
        read_manifest(saved(content))


def test_landmarks_are_read_in_pairs_and_a_gap_is_refused(saved):
    landmarks = read_landmarks(saved(LANDMARKS))
    assert landmarks.fixed_lps.tolist() == [[1, 2, 3], [-1, 0, 0]]
    assert landmarks.moving_lps.tolist() == [[4, 5, 6.5], [0, 0, 0]]
    with pytest.raises(InputError, match="line 2 has no moving_y"):
        read_landmarks(saved(LANDMARKS.replace(",5,", ",,")))
    with pytest.raises(InputError, match="line 4 is a total"):
        read_landmarks(saved(LANDMARKS + "Total,0,2,3,4,5,6.5"))


@pytest.mark.filterwarnings("ignore::USRegQALib.io.reading.InputWarning")
@settings(max_examples=200)
@given(
    st.sampled_from([(read_manifest, CLEAN), (read_landmarks, LANDMARKS)]),
    st.lists(
        st.tuples(
            st.integers(0, 200), st.integers(0, 4), st.text(',;\t"\r\n\0\\.e-9٣²', max_size=4) | st.text(max_size=3)
        )
    ),
)
def test_a_damaged_table_is_read_or_refused_in_one_line(saved, sample, edits):
    read, text = sample
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    try:
        messages = [row.error for row in np.ravel(read(saved(text))) if isinstance(row, BadRow)]
    except InputError as error:
        messages = [str(error)]
    assert all(message.startswith("cases.csv") and "\n" not in message for message in messages)


def test_written_numbers_stay_numbers_and_text_stays_text():
    text = csv_text(["case", "mm"], [["=1+1", -2.50004], ["a;@b", np.float64("nan")], ["p1-1", None], ['x,"y"', 3]])
    assert text == 'case,mm\n\'=1+1,-2.5\na;\'@b,\np1-1,\n"x,""y""",3\n'


@settings(max_examples=200)
@given(st.lists(st.text('=+-@ \t\r\n;,"a1', max_size=6), min_size=2, max_size=2))
def test_no_written_text_starts_a_formula(cells):
    header, row = csv.reader(io.StringIO(csv_text(cells, [cells])))
    assert header == row
    assert [cell.replace("'", "") for cell in row] == [cell.replace("\r", "\n") for cell in cells]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_a_course_is_read_with_month_names_and_pasted_spaces_but_no_date_is_guessed(saved):
    rows = "4 Jan 2027,p.nrrd,day\N{NO-BREAK SPACE}1.nrrd\n5 January 2027 8:15,p.nrrd,b.nrrd\n6/1/2027,p.nrrd,c.nrrd"
    first, second, third = read_manifest(saved(f"date,fixed,moving\n{rows}"), dated=True)
    assert (str(first.when), str(second.when)) == ("2027-01-04 00:00:00", "2027-01-05 08:15:00")
    assert first.moving.name == "day 1.nrrd"
    assert "write 2027-01-06 or 2027-06-01" in third.error
