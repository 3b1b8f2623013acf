"""A session's summary in words, the same for the command, the panel and the report. The worst comes first."""

import math
from collections import Counter

from USRegQALib.radiotherapy.tracking.summary import Summary, length, summarise
from USRegQALib.tracking.entries import Level
from USRegQALib.tracking.limits import Stretch, intervals_in_words, thresholds_in_words
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import WHOLE_VIEW, Trace
from USRegQALib.words import JUDGES

Row = tuple[str, str]
OF_TRACKED = " of the tracked time"
_MOSTLY_UNRELIABLE = 0.3


def outcome(trace: Trace, summary: Summary) -> tuple[str, str]:
    """A tone, "good", "doubt" or "bad", and a headline."""
    when = " while the beam was on" if trace.settings.beam_on_s else ""
    if summary.largest_excursion_mm is None:
        return "bad", f"The target's position was never known{when}"
    levels = {mm for pair in trace.thresholds_mm for mm in pair}
    threshold = f"{min(levels):g} mm" if len(levels) == 1 else "its thresholds"
    # A frame that stands for no time, as a session's only one, is in no stretch.
    statuses = set() if when else set(trace.statuses)
    moved = bool(summary.moved) or Status.MOVED in statuses
    beyond = moved or bool(summary.beyond) or Status.BEYOND in statuses
    phrases = [f"The target stayed within {threshold}{when}"]
    times_s = trace.times_s - trace.times_s[0]
    held = {each: int(((each[0] <= times_s) & (times_s <= each[1])).sum()) for each in trace.settings.beam_on_s}
    if beyond:
        phrases = [
            f"The target {'moved' if moved else 'was'} up to {summary.largest_excursion_mm:.1f} mm"
            f"{'' if moved else ' off'}{when}",
            f"beyond {threshold} for {_share(trace, summary, length(summary.beyond))}",
        ]
    if short := [each for each, frames in held.items() if frames < 2]:
        few = "at most one frame" if any(map(held.get, short)) else "no frame"
        doubt = f"he beam-on time {intervals_in_words(short)} {trace.time_unit} holds {few} (for minutes, type m:ss)"
        phrases = [*phrases, f"t{doubt}"] if beyond or any(held.values()) else [f"T{doubt}"]
    if trace.resets:
        furthest_mm = max(math.hypot(*trace.zero_mm(reset)) for reset in trace.resets)
        zeroed = f"he session was zeroed anew, {furthest_mm:.1f} mm from {trace.origin}"
        if furthest_mm > max(summary.largest_excursion_mm, min(levels)):
            phrases = [f"T{zeroed}", f"t{phrases[0][1:]}", *phrases[1:]]
        else:
            phrases.append(f"t{zeroed}")
    unknown = bool(summary.unreliable_frames or summary.no_new_frame)
    if unknown:
        share = 100 * (1 - summary.tracked_s / summary.duration_s) if summary.duration_s else 0
        phrases.append(f"its position was not known for {f'{share:.0f}' if share >= 1 else 'under 1'} % of the time")
    phrases += [WHOLE_VIEW] * (not trace.targeted)
    if moved or _zeroed_past_limit(trace):
        return "bad", "; ".join(phrases)
    return "doubt" if beyond or unknown or short or trace.resets else "good", "; ".join(phrases)


def _zeroed_past_limit(trace: Trace) -> bool:
    """The frame that becomes the reference reads 0 mm, so no state need have shown it."""
    return any(trace.past_limit(trace.zero_mm(reset)) for reset in trace.resets)


def summary_rows(trace: Trace) -> tuple[Row, ...]:
    """Labels and values."""
    summary, unit, settings = summarise(trace), trace.time_unit, trace.settings

    def stretches(spans: tuple[Stretch, ...]) -> str:
        count = "once" if len(spans) == 1 else f"{len(spans)} times"
        return f"{count}, {length(spans):.1f} {unit} in all" if spans else "never"

    rows = [("Outcome", outcome(trace, summary)[1]), ("Largest excursion", _largest(trace, summary))]
    named = thresholds_in_words(settings.thresholds_mm)
    rule = f"beyond {'a threshold' if named else f'{trace.thresholds_mm[0][0]:g} mm'} for {settings.hold_s:g} {unit}"
    moved = stretches(summary.moved) if summary.tracked_s else "not known"
    if not summary.moved and _zeroed_past_limit(trace):
        moved = f"past the hard limit of {settings.limit_mm:g} mm when the session was zeroed anew"
    rows.append((f"Moved ({rule})", moved))
    if named:
        beyond = _share(trace, summary, length(summary.beyond))
        rows.append(("Beyond a threshold", f"{beyond}; {named}, else {settings.threshold_mm:g} mm"))
    rows += [(f"Beyond {mm:g} mm on any axis", _share(trace, summary, s)) for mm, s in summary.beyond_s.items()]
    if settings.beam_on_s:
        rows.append(("Beam on", f"{intervals_in_words(settings.beam_on_s)} {unit}. Only these times are counted."))
        rows.append(("Largest at any time", _largest(trace, summarise(trace, whole=True))))
    rows += [
        ("Tracked time", f"{summary.tracked_s:.1f} {unit}" + " (100 %)" * (summary.tracked_s > 0)),
        ("Frames", f"{summary.frames}" + (f" over {summary.duration_s:.1f} s" if trace.timed else ", no time stamps")),
        ("Unreliable frames", f"{summary.unreliable_frames} ({100 * summary.share_unreliable:.1f} %)"),
        *_commonest_doubt(trace) * (summary.share_unreliable > _MOSTLY_UNRELIABLE),
        ("No new frame", stretches(summary.no_new_frame)),
        *([("Frozen frames", str(summary.frozen_frames))] if summary.frozen_frames else []),
        *([("Skipped frames", str(summary.skipped_frames))] if summary.skipped_frames else []),
    ]
    return (*rows, *_acts(trace), *_methods(trace), ("Error bounds calibrated on", trace.calibration))


def _commonest_doubt(trace: Trace) -> list[Row]:
    reasons = Counter(point.reasons[0] for point in trace.points if point.reasons and not point.shift_mm)
    return [("Most often because", reason) for reason, _ in reasons.most_common(1)]


def _share(trace: Trace, summary: Summary, time_s: float) -> str:
    if not summary.tracked_s:
        return "not known"
    return f"{time_s:.1f} {trace.time_unit} ({100 * time_s / summary.tracked_s:.1f} %{OF_TRACKED})"


def _when(trace: Trace, time_s: float) -> str:
    if not trace.points or time_s < trace.points[0].time_s:
        return "at the start"
    return f"{time_s - trace.points[0].time_s:.1f} {trace.time_unit} from the start"


def _largest(trace: Trace, summary: Summary) -> str:
    if summary.largest_excursion_shift_mm is None or summary.largest_excursion_at_s is None:
        return "not known: no frame was accepted" + " while the beam was on" * any(p.shift_mm for p in trace.points)
    where = trace.shift_in_words(summary.largest_excursion_shift_mm)
    return f"{summary.largest_excursion_mm:.1f} mm ({where}), {_when(trace, summary.largest_excursion_at_s)}"


def _acts(trace: Trace) -> list[Row]:
    """What the shifts are measured from, and all that a person did to change them."""
    rows = []
    if trace.plan:
        rows.append(("Shifts are from", f"the plan; the set-up's error bound is {trace.plan.error_bound_mm:.1f} mm"))
    if moves := [
        f"{_when(trace, move.time_s if move.first_frame else -math.inf)}: {move.words}" for move in trace.couch_moves
    ]:
        rows.append(("Couch moves", "; ".join(moves) + "; the frames do not show the last" * trace.move_unseen))
    if resets := [f"{_when(trace, each.time_s)}: {trace.shift_in_words(trace.zero_mm(each))}" for each in trace.resets]:
        rows += [("Reference resets", str(len(resets))), ("Zeroed anew", f"{'; '.join(resets)} of {trace.origin}")]
    return rows


def _methods(trace: Trace) -> list[Row]:
    rows, levels = [], Counter(point.level for point in trace.points if point.shift_mm)
    if levels.keys() - {Level.SPECKLE, None}:
        rows.append(("Positions found by", ", ".join(f"{level} {levels[level]}" for level in Level)))
    judged = [(point.shift_mm is not None, point.opinions) for point in trace.points if point.opinions]
    for name, label in JUDGES.items() if judged else ():
        counts = []
        for wanted, kind in ((True, "accepted frames"), (False, "others")):
            poor = [opinions[name].poor for accepted, opinions in judged if accepted == wanted]
            counts += [f"{sum(poor)} of {len(poor)} {kind}"] if poor else []
        rows.append((f"Second opinion, {label}", f'"poor" on {" and ".join(counts)}'))
    return rows
