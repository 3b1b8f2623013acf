"""What a user of the command waits for: whole processes, beside a whole itk-elastix script on the same files.

    python Testing/benchmarks/command.py [--repeats 3]

Times are medians of wall-clock time, taken in turns; memory is the peak resident size, as Linux counts it. The large
and small inputs are smooth noise, which no setting was tuned on.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
OURS, THEIRS = "usregqa register, check-pelvis", "itk-elastix script, check-pelvis"
# In a process of its own, since a child's peak of memory starts from its parent's.
MAKE_INPUTS = """
import sys
import numpy as np, PIL.Image, SimpleITK as sitk
def noise(*size):
    coarse = np.random.default_rng(0).integers(30, 220, [n // 8 for n in size[::-1]]).astype(np.uint8)
    return sitk.Expand(sitk.GetImageFromArray(coarse), [8] * len(size))
for name, size, mode in (("small", (128, 128), "L"), ("hd", (1920, 1080), "RGB")):
    for role, shift in (("fixed", 0), ("moving", 6)):
        pixels = np.roll(sitk.GetArrayFromImage(noise(*size)), shift, axis=1)
        PIL.Image.fromarray(pixels).convert(mode).save(f"{sys.argv[1]}/{name}-{role}.png")
for side, spacing in ((64, 1.2), (512, 0.4)):
    volume = noise(side, side, side)
    volume.SetSpacing([spacing] * 3)
    for role, origin in (("fixed", (0, 0, 0)), ("moving", (3, 4, 5))):
        volume.SetOrigin(origin)
        sitk.WriteImage(volume, f"{sys.argv[1]}/{side}-{role}.nrrd")
"""
BOX = '{"markups": [{"type": "ROI", "center": [100, 100, 100], "size": [40, 40, 40]}]}'


def timed(*arguments, status=0, **environment):
    """Seconds and peak MB of one Python process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, ended, usage = os.wait4(subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, **quiet).pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"This did not exit with {status}: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data" / "check-pelvis")
    arguments = parser.parse_args()
    fixed, moving, target = (arguments.data.absolute() / f"p1-{role}.nrrd" for role in ("fixed", "1-moving", "target"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed("-c", MAKE_INPUTS, folder)
        (folder / "box.mrk.json").write_text(BOX)
        register = ["-m", "USRegQALib", "register", "--out", folder / "out"]

        def made(stem, ending):
            return [*register, *(folder / f"{stem}-{role}.{ending}" for role in ("fixed", "moving"))]

        commands = {
            "usregqa --help": ["-m", "USRegQALib", "--help"],
            "usregqa register --help": [*register, "--help"],
            OURS: [*register, fixed, moving, "--target", target],
            THEIRS: [Path(__file__).with_name("elastix_script.py"), fixed, moving, target, folder],
            "usregqa register, 128 x 128": [*made("small", "png"), "--spacing", 0.5],
            "usregqa register, 1920 x 1080 colour": [*made("hd", "png"), "--spacing", 0.1],
            "usregqa register, 64-cube": made(64, "nrrd"),
            "usregqa register, 512-cube, 40 mm target": [*made(512, "nrrd"), "--target", folder / "box.mrk.json"],
            "usregqa register, 512-cube, no target": made(512, "nrrd"),
        }
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        runs = {f"{OURS}, first run after an install": [timed(*commands[OURS], **cache)]}
        for _ in range(arguments.repeats):
            for label, command in commands.items():
                runs.setdefault(label, []).append(timed(*command, **cache))
        (folder / "huge.nrrd").write_text(
            "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 5000 5000 5000\nencoding: raw\n\n"
        )
        runs["refusing a 5000-cube"] = [timed(*register, folder / "huge.nrrd", moving, status=2)]
    seconds = {label: statistics.median(each[0] for each in found) for label, found in runs.items()}
    print(f"| Whole process, {os.cpu_count()} cores | Seconds | Peak memory (MB) |\n|---|---|---|")
    for label, found in runs.items():
        print(f"| {label} | {seconds[label]:.2f} | {max(each[1] for each in found):.0f} |")
    print(f"\nWith verdict and report, ours is {seconds[THEIRS] / seconds[OURS]:.1f} times as fast as elastix.")


if __name__ == "__main__":
    main()
