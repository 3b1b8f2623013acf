"""Whatever keeps a result from being accepted says what to do next."""

import re
from dataclasses import replace

import pytest

from USRegQALib import Settings
from USRegQALib.quality.evidence import IN_WORDS
from USRegQALib.quality.verdict import Findings, decide

EVIDENCE = dict.fromkeys(IN_WORDS, 0.0) | {"overlap": 1.0, "lit": 1.0, "target_seen": 1.0}
CLEAN = Findings(EVIDENCE, 1.0, 1.0, 0.0, 0.0, False, ())
FAULTS = {
    "out of view": {"evidence": EVIDENCE | {"overlap": 0.2}},
    "in shadow": {"evidence": EVIDENCE | {"lit": 0.1}},
    "out of the plan": {"evidence": EVIDENCE | {"target_seen": 0.2}},
    "on the edge": {"on_edge": True},
    "better elsewhere": {"apart_mm": 9.0},
    "a rival": {"rival_mm": 6.0},
    "a centre that does not match": {"centre_mm": 0.5},
    "a wide bound": {"match_bound_mm": 4.0},
    "a large rotation that the images cannot confirm": {"claims_a_large_rotation": True, "match_bound_deg": 9.0},
    "no bound": {"match_bound_mm": 50.0},
    "unfamiliar": {"unfamiliar": [next(iter(IN_WORDS))]},
    "rotated": {"apart_deg": 8.0, "match_bound_deg": 9.0, "assessed": True},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_gravest_reason_ends_with_something_to_do(fault):
    verdict, reasons = decide(replace(CLEAN, **FAULTS[fault]), Settings())
    assert verdict != "accept" and re.search(r"\. (Add|Centre|Check|Register|Scan|Widen)\b[^.]+\.$", reasons[0])


def test_accept_does_not_say_that_the_target_is_in_place():
    verdict, (reason,) = decide(CLEAN, Settings())
    assert verdict == "accept" and "not how far the target has moved" in reason


@pytest.mark.parametrize(
    ("bound_mm", "apart_mm", "verdict"), [(10, 0, "review"), (16, 0, "reject"), (5, 2, "review"), (10, 2, "reject")]
)
def test_a_faint_best_match_is_rejected_later_than_a_result_that_lies_away_from_it(bound_mm, apart_mm, verdict):
    assert decide(replace(CLEAN, match_bound_mm=bound_mm, apart_mm=apart_mm), Settings())[0] == verdict
