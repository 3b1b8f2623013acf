"""Every threshold of the verdict. They were chosen on simulated tuning patients.

The shipped bounds were calibrated with these values, which `models/quality.json` records. A test fails if the two
differ, so changing one means calibrating the bounds again.
"""

LEAST_OVERLAP = 0.5
LEAST_LIT = 0.4
"""The shares of the target that an image must show, and that must return an echo today."""
REJECT_FACTOR = 2.5
"""A bound this many times the tolerance leaves nothing to review, for a result away from the best match."""
FAINT_REJECT_FACTOR = 5.0
"""The same for the best match itself. Between the two, four in five are still within 3 mm."""
WIDEST_MARGIN_MM = 10.0
"""The widest that calibration sees."""
MOST_RIVAL_FIT = 0.75
"""A rival that stands this share as far above chance as the best match fits about as well."""
LEAST_CENTRE_SHARE, CLEAR_CENTRE_HEIGHT = 0.75, {2: 4.0, 3: 6.0}
"""The centre must keep that share of the body's correlation, or stand so many deviations above chance by itself.
Otherwise the match may be that of the surroundings, as in a box that is drawn off centre."""
CENTRE_AGREES_MM = {2: 0.0, 3: 1.0}
"""Or its own nearest optimum must lie this near. That has been tried on volumes only."""
CLEAR_RIVAL_HEIGHT = 4.5
"""In deviations of the correlation at wrong shifts. A lower peak is often chance."""
LEAST_TEXTURE_HEIGHT = {2: 0.0, 3: 9.3}
"""The texture's correlation times the root of the number of points. Under this, little but the outline matches."""
ALL_BUT_A_COPY = 0.9
"""The texture correlates this well only where two images share their speckle."""
GHOST_RATIO, GHOST_BELOW = 1.01, 0.5
"""Between days the fine texture correlates less than the whole. A match under the second, whose texture does better by
the first, rests on grain that the two scans share."""
AT_REST_MM = 0.6
NEAR_REST_MM, LEAST_STANDING_GRAIN, BROAD_TO_FINE_LOSS, LEAST_BROAD_LOSS = 2.0, 0.2, 0.5, 0.2
"""A match that near to rest may be a pattern's if the fine grain correlates that well, or better than the anatomy,
and the anatomy's correlation falls short of 1 by that share of the grain's shortfall, and by that much at least."""
DRAWN_MM, SAME_VIEW = 4.0, {2: 0.6, 3: 0.8}
"""A match within the first of rest may be the view's own, if the surroundings correlate at rest by the second."""
VIEW_LOG_ODDS = {2: [8.09, -3.31, 1.92, 0.0, -1.75], 3: [14.55, -6.12, 2.61, 19.55, -0.24]}
MOST_VIEW_LOG_ODDS, MOST_VIEW_GRAIN = {2: -3.0, 3: -2.3}, 0.35
"""The log odds that it is: a constant, then slopes for the logarithms of its lead over rivals and of the anatomy's
disagreement, for the grain's agreement, and for its distance from rest. They are a logistic regression on patients
26000-26359 and on the transperineal runs that are kept for tuning."""
LEAST_ORGAN_POINTS = {2: 1750, 3: 7000}
"""That holds for an organ with its margin, so smaller parts of a target are not asked."""
LARGE_DEG, TYING_DEG = 10.0, 30.0
"""An organ hardly turns by the first. Past the second, a transform ties two frames together."""
DOUBLING_ODDS = {2: 0.02, 3: 0.12}
"""The odds of a false peak at which a bound is twice what it is on a sure one. Higher odds would accept more right
results, but also pairs that have no right answer."""
LEAST_TYPICAL_MM = 0.5
"""However clean the match, its margin may have moved a little less than the target."""
COPY_CORRELATION = {2: 0.995, 3: 0.9995}
"""Two images that correlate this well voxel for voxel are one scan. Pictures are often saved with lossy compression."""
LEAST_STRETCH = 0.07
"""Under the tenth that must never be accepted, since a stretch is measured with some error."""
STRETCHED_HEIGHT, STRETCH_TIMES_LEAD = {2: 6.0, 3: 7.5}, {2: 0.2, 3: 0.09}
"""To fit clearly better, a match with free scales must stand that many deviations above chance, and its lead times its
stretch must reach this. Tissue is often squeezed by a little, so a small stretch needs the larger lead."""
PLAIN_STRETCH, PLAIN_STRETCH_LEAD = {2: 0.115, 3: 0.16}, {2: 0.35, 3: -0.5}
"""Tissue hardly stretches by the first between days. A match that does is doubted once it leads by the second."""
RESPACED_LEAD = -0.2
"""A spacing that differs from the plan's by `LEAST_STRETCH` is doubted if the match with the plan's leads by this."""
DISTORTED_HEIGHT = {2: 5.0, 3: 5.5}
DISTORTED_LEAD = {2: 1.5, 3: 0.6}
DISTORTED_LOG_ODDS = 13.0
"""A mirrored or turned match must stand that many deviations above chance and above the undistorted one, and win by
these log odds. A smaller lead only widens the bound."""


def as_stored() -> dict[str, object]:
    """As JSON holds them."""
    values = {name: value for name, value in globals().items() if name.isupper()}
    return {name: list(value.values()) if isinstance(value, dict) else value for name, value in values.items()}
