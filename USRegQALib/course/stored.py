"""A course's state as JSON values, and an excerpt as bytes. Nothing is pickled."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

from USRegQALib.course.anchor import PlanAnchor
from USRegQALib.course.course import Course, CourseScan
from USRegQALib.course.group import Group
from USRegQALib.course.template import Excerpt, Member, Window
from USRegQALib.json_form import plain

_ARRAYS = ("levels", "start", "index_to_lps")


def excerpt_bytes(excerpt: Excerpt) -> bytes:
    content, arrays = BytesIO(), {name: getattr(excerpt, name) for name in _ARRAYS}
    np.savez_compressed(content, range=[excerpt.low, excerpt.high, excerpt.black], **arrays)
    return content.getvalue()


def excerpt_from(content: bytes) -> Excerpt:
    with np.load(BytesIO(content)) as arrays:
        low, high, black = arrays["range"].tolist()
        return Excerpt(arrays["levels"], low, high, black, arrays["start"], arrays["index_to_lps"])


def state_of(course: Course) -> dict[str, Any]:
    """It only saves aligning the scans again, so a reader may do without it."""
    group, numbers = course.group, {excerpt: number for number, excerpt in course.offered.items()}
    members = [
        [
            numbers[each.excerpt],
            each.window.low,
            each.window.size,
            each.pose,
            each.weight,
            each.height,
            each.part,
            each.scales,
        ]
        for each in group.members
    ]
    waiting = [numbers[each] for each in group.waiting]
    state = {"offered": list(numbers.values()), "members": members, "waiting": waiting}
    return dict(plain(state | {"anchor": group.anchor, "scales": group.scales}))


def resume(course: Course, scans: Mapping[int, CourseScan], count: int, state: Mapping[str, Any]) -> None:
    """Go on with these scans, in this order. The `state` is used only if it was worked out from the same."""
    course.resume(scans, count, lambda: _group(course.offered, state))


def _group(excerpts: Mapping[int, Excerpt], state: Mapping[str, Any]) -> Group | None:
    if state.get("offered") != list(excerpts):
        return None
    members = tuple(
        Member(Window(excerpts[number], *map(np.array, box)), np.array(pose), weight, height, part, np.array(scales))
        for number, *box, pose, weight, height, part, scales in state["members"]
    )
    waiting, anchor = tuple(excerpts[each] for each in state["waiting"]), state["anchor"]
    return Group(members, waiting, anchor and PlanAnchor(**anchor), np.array(state["scales"]))
