"""The manual's console examples and pictures."""

import os
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from host import nodes

from USRegQALib.phantom.session import demo_session

pytest_plugins = ["host.fixtures"]

ROOT = Path(__file__).parents[2]


@pytest.fixture
def pictures(tmp_path):
    return Path(os.environ.get("USREGQA_PICTURES", tmp_path))


def photograph(app, path, dark, part=None):
    """Saves the panel, or one of its widgets, and returns the pixels."""
    app.photograph(dark, part).save(str(path))
    picture = PIL.Image.open(path).convert("RGB")
    picture.quantize(128, dither=PIL.Image.Dither.NONE).save(path, optimize=True)
    return np.array(picture)


def test_the_console_examples_run(app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "console.md").read_text("utf-8"), re.DOTALL)
    names = {}
    for block in blocks:
        exec(block, names)
    assert len(blocks) > 5 and names["trace"].points[0].verdict == "accept"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "session.html", "track.csv"]


def test_the_everyday_path_fits_one_screen_and_its_banner_reads_in_both_themes(app, pictures):
    for fold in ("trackingFold", "couchFold", "reviewFold"):
        app.find(fold).collapsed = True
    app.click("demoButton")
    app.click("registerButton")
    for dark in (False, True):
        panel = photograph(app, pictures / f"panel-{'dark' if dark else 'light'}.png", dark)
        assert len(panel) < 800 and (np.median(panel) < 100) == dark
        banner = photograph(app, pictures / "banner.png", dark, "banner")[4:-4, 4:-4] @ (0.2126, 0.7152, 0.0722)
        (pictures / "banner.png").unlink()
        assert np.abs(banner - np.median(banner)).max() > 140

    views = [view.pixels() for view in app.views.values()]
    tiled = PIL.Image.fromarray(np.vstack([np.hstack([views[0], views[3]]), np.hstack([views[2], views[1]])]))
    tiled.save(pictures / "views.jpg", quality=85, subsampling=0, optimize=True)


def test_the_live_state_is_the_largest_thing_in_its_section(app, logic, pictures):
    session = demo_session()
    volume = nodes.add_volume(session.reference, "Simulated scanner")
    app.find("sourceSelector").setCurrentNode(volume)
    app.find("trackingTargetSelector").setCurrentNode(
        nodes.add_volume(session.target, "Prostate", "vtkMRMLLabelMapVolumeNode")
    )
    app.user.answers.append(True)
    app.click("startButton", wait=False)
    app.run_until(lambda: logic.workspace.session and logic.workspace.session.trace)
    nodes.fill(volume, session.frame(3))
    app.run_until(lambda: "Frames judged: 1" in app.text("state"))

    section = photograph(app, pictures / "tracking.png", True, "trackingFold").astype(int)

    assert "Tracking\n" in app.text("state") and (section[..., 1] > section[..., 0] + 60).mean() > 0.15
