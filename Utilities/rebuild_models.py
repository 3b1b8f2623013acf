"""Rebuild the shipped models from simulation and the public RESECT and HC18 data. Every step is seeded.

    python Utilities/rebuild_models.py --data ../shared/data [STEP ...]

Steps that are not named are left as they are. The bounds rest on the descriptors: rebuild them together. Simulated
sets are kept under --work, so a stopped run resumes; delete that folder after changing the phantom or the engine.
"""

import argparse
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The work is spread over processes.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from USRegQALib.training.shipped import STEPS, ModelBuilder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)} (default: all)")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds resect/ and hc18/")
    parser.add_argument("--work", type=Path, default=Path("build/training"))
    parser.add_argument("--dimensions", type=int, choices=(2, 3), nargs="+", default=(2, 3))
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"no such step: {', '.join(unknown)}")
    for step in arguments.steps or STEPS:
        for dimensions in arguments.dimensions:
            getattr(ModelBuilder(arguments.data, arguments.work, dimensions), step)()
