"""Real 2D transperineal runs (PSFHS; CC BY 4.0), as sessions. The grouping into runs is model-labelled."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import PIL.Image

from USRegQALib import Image
from USRegQALib.phantom.pairs import centre_of

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "transperineal"
STRUCTURES = {"pubic symphysis": 1, "fetal head": 2}
FIRST_HELD_OUT = "03940"
"""Runs that begin before this file were tuned on. Several runs may be one woman, so they are split by number."""
_SPACING_MM = (0.789, 0.648)


def runs(label, *, held_out):
    """For each run: its frames, the first one's outline, and how far each outline's centroid lies from the first."""
    grouped = defaultdict(list)
    for row in csv.DictReader((FOLDER / "index.csv").read_text().splitlines()):
        grouped[row["run"]].append(row)
    for name, rows in grouped.items():
        if name and (rows[0]["image"] >= FIRST_HELD_OUT) == held_out:
            frames = [Image.from_array(_pixels(row["image"]), _SPACING_MM) for row in rows]
            masks = [Image.from_array((_pixels(row["mask"]) == label).view(np.uint8), _SPACING_MM) for row in rows]
            centres = np.array([centre_of(mask) for mask in masks])
            yield frames, masks[0], centres - centres[0]


def _pixels(name):
    with PIL.Image.open(FOLDER / name) as picture:
        return np.array(picture)
