"""Whether the patch network's score alone picks the truth from among 20 decoys at least 5 mm away.

    python Testing/benchmarks/decoys.py

The decoys are the search's ten highest false peaks and ten random shifts. All have the true rotation.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from check_sets import DATA
from tables import print_table

from USRegQALib import Settings
from USRegQALib.imaging import rigid
from USRegQALib.registration.cnn import Similarity
from USRegQALib.registration.match import match
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.patch_network import PatchNetwork, load_patch_network
from USRegQALib.runtime import MODELS
from USRegQALib.training.sets import for_each, subjects

SUBJECTS = {2: 150, 3: 50}
"""With two days each."""


@cache
def untrained(dimensions):
    """The shipped network with each layer's weights drawn anew, at their trained size."""
    model, rng = onnx.load(MODELS / f"patches-{dimensions}d.onnx"), np.random.default_rng(0)
    for weights in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weights)
        weights.CopyFrom(
            onnx.numpy_helper.from_array(rng.normal(0, values.std(), values.shape).astype(values.dtype), weights.name)
        )
    return PatchNetwork(model.SerializeToString())


def picks(subject):
    rows, n, rng = [], subject.dimensions, np.random.default_rng(subject.number)
    for day in (1, 2):
        case = subject.case(day)
        pair = Pair.of(case.fixed, case.moving, case.target, None, Settings())
        found, truth = (
            match(pair.reference, pair.moving, pair.start, 20),
            pair.reference.region.pose(case.fixed_to_moving),
        )
        anywhere = [pair.start @ rigid.compose(shift) for shift in rng.uniform(-15, 15, (60, 3)) * (np.arange(3) < n)]
        decoys = [
            [
                rigid.compose((pose - truth)[:3, 3]) @ truth
                for pose in poses
                if np.linalg.norm((pose - truth)[:3, 3]) >= 5
            ][:10]
            for poses in (found.correlation_map.peaks(60), anywhere)
        ]
        order = rng.permutation(21)
        poses = list(np.array([truth, *decoys[0], *decoys[1]])[order])
        similarity = Similarity.of(load_patch_network(None, n), pair.reference, found)
        scores = (
            similarity.scores(poses).sum(axis=1),
            replace(similarity, network=untrained(n)).scores(poses).sum(axis=1),
            ncc_at(pair.moving.volume, pair.reference.samples, np.array(poses))[0],
        )
        rows += [(tier, [order[each.argmax()] == 0 for each in scores]) for tier in (subject.tier, "both")]
    return rows


if __name__ == "__main__":
    lines = []
    for n in (3, 2):
        tiers = defaultdict(list)
        for tier, right in for_each(picks, subjects("test", n, SUBJECTS[n], ("ordinary", "hard"), DATA)):
            tiers[tier].append(right)
        for tier in ("ordinary", "hard", "both"):
            lines.append(
                (f"{n}D, {tier}", len(tiers[tier]), *(f"{share:.0%}" for share in np.mean(tiers[tier], axis=0)))
            )
    print_table(("Truth picked", "Pairs", "Trained network", "Random weights", "Plain NCC"), lines)
