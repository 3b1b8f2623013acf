"""The reports as a real browser shows and prints them."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from made_results import made_provenance, made_record
from playwright.sync_api import sync_playwright
from radiotherapy.test_study_statistics import paper_study

from USRegQALib import (
    Couch,
    ImagePair,
    Protocol,
    Settings,
    Verdict,
    commission,
    constancy_pair,
    read_image,
    read_record,
    register,
    report_html,
    save_record,
)
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.io.images import write_image
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.phantom.constancy import phantom_scan
from USRegQALib.phantom.copies import noisy
from USRegQALib.phantom.demo import demo_case
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.records.files import record_text
from USRegQALib.records.study import StudyRecord
from USRegQALib.records.track import TrackRecord
from USRegQALib.reports.commissioning import commissioning_report
from USRegQALib.reports.page import page
from USRegQALib.reports.plots import Series, plot
from USRegQALib.reports.session import session_report
from USRegQALib.reports.study import study_report
from USRegQALib.tracking.entries import Outcome, Reset, TracePoint
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.trace import Trace

MARKUP = '<img src=x onerror="alert(1)"></td><script>alert(2)</script> & 前立腺'
HASHES = {role: f"{number}" * 64 for number, role in enumerate(("fixed", "moving", "target"))}
CURVE = "figure > svg > g > path:first-child"


@pytest.fixture(scope="module")
def browser():
    if not all(map(shutil.which, ("chromium", "pdftotext"))):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium or poppler is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Open a report from a file, and check what must hold for all of them."""
    tab, requests, complaints = browser.new_page(viewport={"width": 730, "height": 1000}), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))

    def opened(html):
        path = tmp_path / "report.html"
        path.write_text(html, "utf-8")
        tab.goto(path.as_uri())
        assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
        assert not complaints
        assert tab.evaluate("document.scripts.length == 0 && [...document.images].every(each => each.naturalWidth)")
        assert tab.evaluate("document.body.scrollWidth <= document.body.clientWidth")
        return tab

    yield opened
    tab.close()


class Page(str):
    """A printed page's text, which holds a phrase wherever the installed fonts happen to wrap it."""

    def __contains__(self, phrase):
        def unwrapped(text):
            return re.sub(r"(?<=[a-z])-|\s", "", text)

        return unwrapped(phrase) in unwrapped(self)


def printed(tab, paper="A4"):
    """The text of each page of the PDF."""
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=tab.pdf(format=paper), capture_output=True).stdout
    return [Page(" ".join(each.split())) for each in text.decode().split("\f")[:-1]]


def one_page(tab):
    assert len(printed(tab, "Letter")) == 1
    (text,) = printed(tab)
    return text


@pytest.fixture(scope="module")
def moved():
    """The target 3 mm left, 4 mm posterior and 5 mm superior of plan, in a frame 100 mm away."""
    case = demo_case()
    today, couch = (
        noisy(case.fixed, np.random.default_rng(0), 0.1).moved(rigid.compose((103, 4, 5))),
        Couch("HFS", 6, (0, 0, 0), (100, 0, 0)),
    )
    result = register(case.fixed, today, case.target, initial=couch.initial)
    return replace(result, fixed_to_moving=rigid.compose((103, 4, 5))), couch, ImagePair(case.fixed, today, case.target)


def test_a_registration_prints_on_one_page_with_the_right_signs(show, moved):
    result, couch, images = moved
    result = replace(result, settings=Settings(site_model="C:\\Users\\Someone\\site.onnx"))
    tab = show(report_html(made_record(result, couch, **HASHES).approve("Physicist"), images))
    text = one_page(tab)
    for expected in (
        "Verdict: ACCEPT",
        result.reasons[0],
        "3.0 mm left, 4.0 mm posterior, 5.0 mm superior",
        "IEC 61217, HFS",
        "-3.0 mm left",
        "-5.0 mm out, away from the gantry",
        "+4.0 mm up",
        "site.onnx",
        "Second opinions",
        HASHES["moving"],
        "Approved by Physicist",
    ):
        assert expected in text
    assert "Someone" not in tab.content()
    assert tab.locator("figure > svg").count() == 2
    # Magenta and green mark disagreement, so each view must lose its colour from before to after.
    tints = tab.evaluate("""[...document.images].map(image => {
        const pen = new OffscreenCanvas(64, 64).getContext("2d");
        pen.drawImage(image, 0, 0, 64, 64);
        const rgba = pen.getImageData(0, 0, 64, 64).data;
        return rgba.reduce((sum, red, at) => at % 4 ? sum : sum + Math.abs(red - rgba[at + 1]), 0);
    })""")
    assert len(tints) == 6
    assert (np.array(tints[3:]) < np.array(tints[:3]) / 2).all()


def test_overruled_headers_are_printed_with_the_correction_on_the_same_page(show, moved):
    result, couch, images = moved
    headers = HeaderFindings((("the plan", "FFS"),), plan_is_later=True, carried=("the target",))
    result = replace(result, headers=headers).confirming("override_position", "ignore_dates")
    text = one_page(show(report_html(made_record(result, couch, **HASHES).approve("Physicist"), images)))
    assert "but the plan says FFS. The user confirmed" in text and "dated later" in text and "-3.0 mm" in text


def test_many_reasons_still_fit_and_users_text_stays_text(show, moved):
    result, couch, images = moved
    reason = "The error may be as large as 4.1 mm, which is over the tolerance, and the images leave much open."
    advised = f"{reason} Check that the contour lies on the same organ in both images, or scan again."
    reasons = (advised,) * 3 + (reason,) * 4
    result = replace(result, verdict=Verdict.REVIEW, reasons=reasons, calibration=MARKUP)
    record = made_record(result, couch, **HASHES)
    tab = show(report_html(record.approve(MARKUP, MARKUP), images, subject=MARKUP))
    assert tab.inner_text("body").count(MARKUP) == 4
    assert "HFS, REVIEW BEFORE USE" in one_page(tab)


def test_a_rejection_by_the_software_or_by_a_person_shows_no_couch_numbers(show, moved):
    result, couch, images = moved
    by_a_person = made_record(result, couch).override("reject", "Physicist", "See the markers")
    for record in (made_record(replace(result, verdict=Verdict.REJECT), couch), by_a_person):
        tab = show(report_html(record, images))
        assert "REJECT" in tab.inner_text(".banner")
        assert "No couch correction: the registration was rejected" in tab.inner_text("body")
        assert "Lateral" not in tab.inner_text("body")


def test_an_override_shows_the_correction_as_the_persons_and_every_signer_on_one_page(show, moved):
    result, couch, images = moved
    record = made_record(replace(result, verdict=Verdict.REJECT), couch, **HASHES).override(
        "reject", "Therapist", "Gas"
    )
    text = one_page(show(report_html(record.override("accept", "Physicist", "Markers").approve("Doctor"), images)))
    for expected in (
        "Verdict: REJECT; overridden to ACCEPT",
        "Signed couch correction, by Physicist",
        "+4.0 mm up",
        "Since lifted: Verdict overridden to REJECT by Therapist",
        "Verdict overridden to ACCEPT by Physicist",
        "Approved by Doctor",
    ):
        assert expected in text


def test_a_slice_without_a_verdict_claims_nothing(show):
    case = demo_case(2)
    result = register(case.fixed, case.moving, quality=False)
    text = one_page(show(report_html(made_record(result), ImagePair(case.fixed, case.moving))))
    for expected in ("Verdict: none", "superior-inferior not", "position was not given", "Not signed off"):
        assert expected in text


def test_what_a_scanner_wrote_around_the_scan_stays_out_of_the_report(data):
    image = read_image(data / "formats" / "OBXXXX1A.dcm")
    other_patient = image.voxels.copy()
    other_patient[:, :50] = other_patient[:, :50, ::-1]
    record = made_record(register(image, image, quality=False))
    pictures = [
        re.findall(r'src="(.+?)"', report_html(record, ImagePair(each, each)))
        for each in (image, replace(image, voxels=other_patient))
    ]
    assert not np.array_equal(image.voxels, other_patient)
    assert len(pictures[0]) == 2
    assert pictures[0] == pictures[1]


def track(*entries):
    trace = Trace(TrackingSettings(), np.zeros(3), np.eye(3), True, "simulated data")
    for entry in entries:
        trace.append(entry)
    return TrackRecord(trace=trace, provenance=made_provenance(**HASHES))


def at(time_s, posterior_mm):
    shift = (0.0, posterior_mm, 0.0)
    return TracePoint(time_s, Outcome.POSITION, Verdict.ACCEPT, (), rigid.compose(shift), shift, skipped=1)


def lost(time_s, outcome=Outcome.UNRELIABLE):
    return TracePoint(time_s, outcome, Verdict.REJECT, ("Cannot read Someone.nrrd.",))


def test_a_session_prints_on_one_page_and_draws_no_line_where_the_target_was_not_seen(show):
    entries = [at(time_s, -8.0 if 2 <= time_s < 9 else 0.0) for time_s in range(12)]
    entries += [lost(12), at(13, 0.0), at(14, 0.0), at(30, 1.0), at(31, 1.0), Reset(31.5, 17, (0, 1, 0)), at(32, 0.0)]
    tab = show(session_report(track(*entries, lost(33, Outcome.FROZEN))))
    text = one_page(tab)
    for expected in (
        "moved up to 8.0 mm; beyond 3 mm for 7.0 s",
        "17 of 19 frames",
        "8.0 mm anterior",
        "unreliable",
        "reference reset",
    ):
        assert expected in text
    assert "Someone" not in tab.content()
    assert [curve.get_attribute("d").count("M") for curve in tab.locator(CURVE).all()] == [4, 4, 4]


@pytest.mark.parametrize(
    ("entries", "headline"),
    [
        ([], "The target's position was never known"),
        ([lost(0)], "The target's position was never known"),
        ([at(0, 1.0), at(1, 2.0)], "The target stayed within 3 mm"),
        ([at(0, 1.0), lost(1)], "The target stayed within 3 mm; its position was not known for 50 % of the time"),
        (
            [at(0, 1.0), at(1, 4.0), at(2, 0.0)],
            "The target was up to 4.0 mm off; beyond 3 mm for 1.0 s (33.3 % of the tracked time)",
        ),
    ],
)
def test_a_sessions_headline_claims_only_what_was_seen(show, entries, headline):
    assert show(session_report(track(*entries))).inner_text(".banner strong") == headline


def test_a_long_line_stays_small_keeps_its_one_peak_and_meets_its_axes(show):
    y = np.random.default_rng(0).uniform(-1, 1, 500_000)
    y[123_456] = 10
    html = page("Plot", plot("Peak", "x", "y", Series(np.linspace(0, 4, len(y)), y)))
    assert len(html) < 25_000
    tab = show(html)
    box = tab.locator(CURVE).evaluate("path => { const b = path.getBBox(); return [b.y, b.x + b.width] }")
    top_tick = tab.locator("text[text-anchor=end]").get_by_text("10", exact=True).get_attribute("y")
    last_tick = tab.locator("text[text-anchor=middle]").get_by_text("4", exact=True).get_attribute("x")
    assert box == pytest.approx([float(top_tick) - 3, float(last_tick)], abs=0.2)


def test_a_study_shows_the_worst_first_and_the_statistics_worked_on_paper(show):
    study = paper_study()
    study = replace(study, rows=(*study.rows[:-1], replace(study.rows[-1], case=MARKUP, reasons=(MARKUP,))))
    tab = show(study_report(StudyRecord(settings=study.settings, rows=study.rows, provenance=made_provenance())))
    assert tab.locator(".name").all_inner_texts()[:3] == ["A3", MARKUP, "A4"]
    text = " ".join(printed(tab))
    for expected in ("+ left 3 7 2.00 3.00 2.24 9.1", "Left out as unreliable: 2", "2.00 0.04 to 3.96"):
        assert expected in text
    assert tab.locator("figcaption").all_inner_texts() == ["Cumulative error", "Bland-Altman, + left"]


def test_a_constancy_check_and_its_history_fit_one_page(show, tmp_path):
    baseline = phantom_scan("wires", 903, 0, 3)
    for day, percent in enumerate((0, 1, 3), 1):
        pair = ImagePair(baseline, phantom_scan("wires", 903, day, 3, (0.4 * day, 0, 0), scale_percent=(0, percent, 0)))
        record = save_record(tmp_path / "qa", constancy_pair(pair, date=f"2025-0{day}-01"))
    text = one_page(show(report_html(record)))
    assert all(
        each in text for each in ("FAIL", "Days since 2025-01-01", "3 checks, of which 1 failed", "not measured")
    )


def test_a_commissioning_prints_its_failure_and_a_line_for_each_direction(show):
    case = demo_case(2)
    landmarks = Landmarks([[0, 0, 0]], [[50, 0, 0]])
    found = commission(case.fixed, case.moving, case.target, landmarks, protocol=Protocol(directions=2))
    tab = show(commissioning_report(CommissioningRecord(found=found, provenance=made_provenance(**HASHES))))
    assert re.search(r"Target registration error The landmarks lie \d\d\.\d\d mm.* FAIL", one_page(tab))
    assert tab.locator(CURVE).count() == 4


def test_the_command_signs_a_result_only_over_its_own_images(tmp_path, capsys):
    case = demo_case(2)
    fixed, moving, target = (str(tmp_path / f"Someone-{role}.nrrd") for role in ("fixed", "moving", "target"))
    for path, image in ((fixed, case.fixed), (moving, case.moving), (target, case.target)):
        write_image(path, image)
    assert main(["register", fixed, moving, "--target", target, "--out", str(tmp_path)]) == 0
    stored = tmp_path / "result.json"
    unsigned, sign = stored.read_bytes(), ["--override", "reject", "--name", "Physicist", "--reason", "Gas"]
    for images, why in (
        ([], "give FIXED and MOVING"),
        ([fixed, moving], "add --target"),
        ([fixed, fixed, "--target", target], "is not the"),
    ):
        assert main(["report", str(stored), *images, "--approve", "--name", "Physicist"]) == 2
        assert why in capsys.readouterr().err
        assert stored.read_bytes() == unsigned
    assert main(["report", str(stored), fixed, moving, "--target", target, *sign]) == 0
    assert read_record(stored).rejection.reason == "Gas"
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "overridden to REJECT by Physicist" in html
    assert "Someone" not in html


def test_the_command_signs_a_track_and_refuses_any_other_file(tmp_path):
    path = tmp_path / "track.json"
    path.write_text(record_text(track(at(0, 1.0))))
    assert main(["report", str(path), "--approve", "--name", "Physicist", "--subject", "Fraction 3"]) == 0
    assert read_record(path).acceptances[0].decision == "approved"
    assert "Fraction 3" in (tmp_path / "report.html").read_text("utf-8")
    for content in ("[]", '{"frames": 1}', '{"checks": []}'):
        path.write_text(content)
        assert main(["report", str(path)]) == 2
