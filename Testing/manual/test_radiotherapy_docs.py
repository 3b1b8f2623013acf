"""The examples in the pages on couch corrections, reports and studies run as written."""

import re
import shlex
from pathlib import Path

from USRegQALib.cli import main
from USRegQALib.io.images import write_image
from USRegQALib.phantom.demo import demo_case

DOCS = Path(__file__).parents[2] / "docs"
TABLES = {"reports.md": "landmarks.csv", "studies.md": "cases.csv"}
BRIEFLY = "--directions 1 --capture-mm 2 --search-mm 10 --motion translation"


def test_the_constancy_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (DOCS / "constancy.md").read_text("utf-8"), re.DOTALL)[1], {})
    assert "The scale anterior-posterior is off" in capsys.readouterr().out


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = demo_case()
    for name, image in (("plan", case.fixed), ("today", case.moving), ("prostate", case.target)):
        write_image(f"{name}.nrrd", image)
    for page in ("couch.md", "reports.md", "studies.md"):
        blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
        assert {"sh", "python"} <= {language for language, _ in blocks}
        for language, text in sorted(blocks, key=lambda block: block[0] != "csv"):
            if language == "csv":
                Path(TABLES[page]).write_text(text)
            elif language == "python":
                exec(text, {"__name__": "example"})
            else:
                text = text.replace("usregqa commission", f"usregqa commission {BRIEFLY}")
                assert [main(shlex.split(line)[1:]) for line in text.splitlines()] == [0] * text.count("\n")
