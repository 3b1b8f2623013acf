"""The examples on the command's and the scripting page run as they are printed."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path

from USRegQALib import Settings
from USRegQALib.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    return blocks


def test_the_commands_and_then_the_scripts_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in "".join(examples("command.md", "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    exec("\n".join(examples("scripting.md", "python")), {})
    printed = capsys.readouterr().out
    assert "The target moved by" in printed
    assert "is a picture with no spacing" in printed


def test_the_table_of_settings_has_every_default():
    page = (DOCS / "scripting.md").read_text(encoding="utf-8").replace('"', "'")
    assert [name for name, value in asdict(Settings()).items() if f"| `{name}` | `{value!r}` |" not in page] == []
