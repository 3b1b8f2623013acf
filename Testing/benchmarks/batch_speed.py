"""`usregqa batch` beside a loop of elastix over the same files, and the batch's peak memory at two sizes.

    python Testing/benchmarks/batch_speed.py [--pairs 200]

The pairs are check-pelvis's sixteen, repeated as patients with 20 fractions each. Our time is the whole process, from
start-up to the report, with verdicts. elastix's is only the reading of the files and its registrations, on every core;
it too reads each plan once. Nearly all of the run is elastix's.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
FRACTIONS = 20


def write_manifest(data, folder, pairs):
    with (data / "cases.csv").open() as stream:
        source = list(csv.DictReader(stream))
    plans = sorted({row["fixed"] for row in source})
    rows = []
    for number in range(pairs):
        patient, fraction = divmod(number, FRACTIONS)
        days = [row for row in source if row["fixed"] == plans[patient % len(plans)]]
        day = days[fraction % len(days)]
        # A name of its own for each patient's plan, or the batch would read four plans in all.
        plan = folder / f"plan-{patient}.nrrd"
        if not plan.exists():
            plan.symlink_to(data / day["fixed"])
        rows.append((f"{patient}-{fraction}", patient, plan, data / day["moving"], data / day["target"]))
    manifest = folder / f"cases-{pairs}.csv"
    with manifest.open("w", newline="") as stream:
        csv.writer(stream).writerows([("case", "patient", "fixed", "moving", "target"), *rows])
    return manifest, rows


def time_batch(manifest, out):
    """Seconds, and the peak resident memory in MB (as Linux counts it)."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "USRegQALib", "batch", manifest, "--out", out]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start
    with (out / "results.csv").open() as stream:
        if status or any(row["verdict"] == "error" for row in csv.DictReader(stream)):
            sys.exit("The batch did not give a result for every pair.")
    return seconds, usage.ru_maxrss / 1024


def time_elastix(rows):
    sys.path.insert(0, str(ROOT))
    from peers import prepare_elastix

    from USRegQALib import read_image

    seconds, plan = 0.0, None
    for number, (_, _, fixed_path, moving_path, target_path) in enumerate(rows):
        start = time.perf_counter()
        if fixed_path != plan:
            plan, fixed, target = fixed_path, read_image(fixed_path), read_image(target_path)
        moving = read_image(moving_path)
        seconds += time.perf_counter() - start
        run = prepare_elastix(fixed, moving, target)
        if number == 0:
            run()  # ITK loads its modules on first use.
        start = time.perf_counter()
        run()
        seconds += time.perf_counter() - start
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data" / "check-pelvis")
    arguments = parser.parse_args()
    data, pairs, fewer = arguments.data.absolute(), arguments.pairs, max(arguments.pairs // 4, 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest, rows = write_manifest(data, folder, pairs)
        time_batch(write_manifest(data, folder, 1)[0], folder / "compile")
        fewer_s, fewer_mb = time_batch(write_manifest(data, folder, fewer)[0], folder / "fewer")
        ours_s, ours_mb = time_batch(manifest, folder / "all")
        resumed_s, resumed_mb = time_batch(manifest, folder / "all")
        elastix_s = time_elastix(rows)
    print(f"| {os.cpu_count()} cores | Pairs | Seconds | Pairs a second | Peak memory (MB) |\n|---|---|---|---|---|")
    for label, count, seconds, memory in (
        ("usregqa batch", fewer, fewer_s, f"{fewer_mb:.0f}"),
        ("usregqa batch", pairs, ours_s, f"{ours_mb:.0f}"),
        ("usregqa batch, nothing left to do", pairs, resumed_s, f"{resumed_mb:.0f}"),
        ("loop of elastix", pairs, elastix_s, ""),
    ):
        print(f"| {label} | {count} | {seconds:.1f} | {count / seconds:.2f} | {memory} |")
    print(f"\nThroughput: {elastix_s / ours_s:.1f} times elastix's.")


if __name__ == "__main__":
    main()
