"""The manual's console examples."""

import re
from pathlib import Path

pytest_plugins = ["host.fixtures"]

ROOT = Path(__file__).parents[2]


def test_the_console_examples_run(app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "console.md").read_text("utf-8"), re.DOTALL)
    names = {}
    for block in blocks:
        exec(block, names)
    assert len(blocks) > 5 and names["trace"].points[0].verdict == "accept"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "session.html", "track.csv"]
