"""Running the command on the files of `made_scans`, and reading what it leaves."""

import json
from pathlib import Path

import pytest

from USRegQALib.cli import main

DAY1 = "plan.nrrd day1.nrrd --target gland.nrrd"
REJECT = "--override reject --name First --reason Gas"


def usregqa(line, status=0):
    assert main(line.split()) == status


def stored(folder="out", name="result.json"):
    return json.loads(Path(folder, name).read_text(), parse_constant=pytest.fail)


def register(images=DAY1, more=""):
    usregqa(f"register {images} --position HFS --out out {more}")
    return stored()


def sign(decision, folder="out", images=DAY1):
    usregqa(f"report {folder}/result.json {images} {decision}")
    return stored(folder)


def stands(record):
    return record["verdict"], "couch" in record


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


ACCEPTED, DOUBTED, REJECTED = ("accept", True), ("review", False), ("reject", False)
