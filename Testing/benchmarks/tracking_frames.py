"""Simulated sessions that are kept in the temporary folder, since simulating a frame costs more than tracking it."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.phantom.session import Session

FOLDER = Path(tempfile.gettempdir()) / "usregqa-sessions"


def kept(session: Session) -> Session:
    """The same session, whose frames must all lie on one grid or fan.

    One frame, which the script's gas crosses, is simulated each time. It names the file, so a changed phantom shows.
    """
    witness, script = session.frame(len(session) * 9 // 20), session.script
    name = hashlib.sha256()
    for each in (witness.voxels, session.poses, script.gas_mm, script.contact, script.persistence):
        name.update(each.tobytes())
    path = FOLDER / f"{name.hexdigest()[:24]}.npy"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        np.save(partial := path.with_suffix(".part.npy"), [session.frame(n).voxels for n in range(len(session))])
        partial.replace(path)
    voxels = np.load(path)
    return replace(session, frame=lambda index: replace(witness, voxels=voxels[index]))
