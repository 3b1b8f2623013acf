"""Every number by which the tracker judges a frame, and what they were calibrated on.

They hold for the agreement of `fit` on the fine detail of `detail`, and for the peaks of `speckle_search` and
`asymmetry`. After a change to any of those, or to the phantom, run `Testing/benchmarks/tracking.py calibrate`, then
`accuracy` and `inputs`. Where a threshold is a dictionary, its keys are the image's dimensions.
"""

CALIBRATION = "simulated sessions"
"""The bounds' factors were fitted on the phantom's patients 7100-7149. The rest was chosen on patients 7000-7049,
7200-7239, 7302-7337, 7501-7506, 7601-7603, 7700-7711, 7900-8079, 8200-8363 and 20000-20071, on RESECT cases 1, 3, 4, 5
and 24, and on the transperineal runs that begin before file 03940."""

# The bounds.
BOUND_FACTORS = (2.9, 1.8)
"""From spreads to 95 % bounds, in mm and degrees, as `calibrate` prints them."""
SPREAD_FLOORS = (0.03, 0.1)
"""Added to the spreads in mm and degrees, for the errors that all blocks share and no bootstrap can see."""

# Whether a match is the target at all.
LEAST_OVERLAP = 0.4
LEAST_AGREEMENT = {2: 0.3, 3: 0.2}
ABOVE_CHANCE, CHANCE_MM, MOST_REQUIRED_AGREEMENT = 5.5, {2: 16.0, 3: 12.0}, 0.7
"""A small target must stand this many deviations above chance, but no higher than this over its width."""
AGREEING, LEAST_AGREEING_SHARE = 0.1, 0.6
"""A block shows the same tissue above this correlation, and this share of the target must."""
LEAST_PEAK_HEIGHT, LEAST_INNER_PEAK_HEIGHT = 5.0, 6.0
"""In deviations, for a peak of the search. Among so many shifts, other tissue has lower ones that fit convincingly,
and each part of the target that is searched gives it more chances."""

# Rivals.
SAME_PLACE_MM = 2.0
MOST_RIVAL_SHARE, MOST_REPEAT_SHARE = 0.7, 0.5
"""The second holds for a part of a target that repeats itself: among so few repeats, chance soon favours one."""
KEEPS, KEEPS_AT_REST, KEEPS_CORE, RIVAL_MARGIN = 0.65, 0.8, 0.55, 1.5
"""A frame needs no search while it keeps these shares of the agreement that the last search confirmed, and this
multiple of that search's rival."""

# Whether the target moves as one body with its core.
INNER_SHARE, CORE_POINTS = 0.45, {2: 900, 3: 3000}
"""Each extent is about this share of the last, down to the core: a disc 25 mm wide, or a ball of 27 mm."""
LEAST_CORE_ECHO = 0.45
"""A core must have this share of the whole's brightness and of its detail."""
GENEROUS = 4
"""A target of over so many cores may hold more of the surroundings than of the organ."""
LEAST_CORE_SHARE, CORE_AT_REST = 0.4, 0.9
"""The core must reach this share of the whole's agreement, and at rest this share of what is convincing."""
LEAST_CORE_AGREEMENT = -0.1
"""Even a core in shadow does not disagree by more."""
LAGGING_CORE_SHARE = 0.7
"""Under this share of the whole's agreement at rest, the core is searched for by itself."""
ONE_BODY_SHARE, MOST_CORE_OFFSET_MM = 0.8, 0.3
"""A smaller extent is tried where the core has less of the whole's agreement than this, or would move further."""

# Patterns that stay with the probe.
AT_REST_MM, AWAY_MM = 1.5, 5.0
LEAST_BRIGHT_TO_DARK = 0.6
"""Standing patterns show in the dark. A match at rest is suspect if the bright blocks agree much less than the dark."""
FADED = 0.65
"""It is suspect too under this share of the usual at rest."""
SOME_GROWTH, MUCH_GROWTH = 1.25, 2.1
SOME_BROAD, MUCH_BROAD, MUCH_BROAD_AT_FIRST, BROAD_TO_FINE = 0.02, 0.035, 0.07, 0.27
"""And it is suspect if the fine detail and the blocks' brightnesses both disagree, one much and the other somewhat.
The detail's disagreement is a multiple of the least (some) or the usual (much) at rest. Much broad disagreement must
also be this share of the fine, since speckle that is only renewed changes the brightnesses a little too."""
ABOVE_STANDING = 0.1
"""All but the first test are waived at this much over `RIVAL_MARGIN` times what the pattern has reached alone."""
PRESUMED_AT_REST, MOST_USUAL = 0.89, 0.94
"""The agreement at rest until a frame has shown it, and the most that it is taken to be."""
COPY_AGREEMENT = 0.99
"""A frame that agrees better is a copy of the reference, and says nothing about what is usual."""

# The tissue's own motion, against a match that such a pattern may hold. What is unexplained is 1 less the agreement.
NEAR_REST_MM = 3.0
"""A pattern has no pull on a match further out."""
SLIGHT_GROWTH, SLIGHT_PULL_MM = 1.15, 0.6
"""Between searches the motion is measured again once this multiple is unexplained, or after a larger pull than this."""
LEAST_TISSUE_HEIGHT, CERTAIN = {2: 4.3, 3: 5.2}, 1.4
"""In deviations of `asymmetry`. At this multiple of it, tissue found elsewhere shows the pattern's strength."""
TISSUE_SHARE, TISSUE_SHARE_AT_FIRST, PLAIN_PULL_MM = 0.75, 0.5, 2.5
"""The tissue is elsewhere if the match has under this share of the best height. Within that distance the match must
also have lost agreement, or have under the second share where there is no earlier frame to tell."""
MOST_PULL_MM, PULL_FACTOR = 1.2, 1.3
"""A match that is further from the tissue is suspect. A smaller pull reads short, so this multiple joins the bound."""
STRONG_PATTERN, LEFT_BY_TISSUE = 0.25, 0.65
"""Once a pattern has reached this agreement alone, a match that the tissue's motion does not bear out may leave
unexplained only this share of what the pattern does."""
SUDDEN_GROWTH, LEAST_RISE = 1.5, 0.015
"""Nor, in any session, over this multiple of what was last unexplained, plus this. The multiple is `SOME_GROWTH` where
the tissue's motion bore that last match out."""
PLAIN_BROAD, ANATOMY_GONE, OUTLASTS = 0.1, 0.5, 0.85
"""Nor may its blocks' brightnesses disagree by the first. Where they do by the second, and the detail keeps that share
of its best agreement, the detail is the pattern's."""
BROAD_GROWTH, LEAST_BROAD_RISE, FIRST_FRAMES = 1.5, 0.02, 5
"""Nor by this multiple of what the first matches lead one to expect, plus this."""
BROAD_LOSS_SHARE, NEARLY_ALL = 0.35, 0.08
"""Nor by this share of what a shift of `SAME_PLACE_MM` would cost them, for then they cannot rule that out. The
rest of that cost may be the pattern's own. This is waived where the detail leaves under the second unexplained."""
STILL_MM, MOVED_FAN_SHARE = 0.75, 0.005
"""A match this near rest seems still. A probe has moved once that share of the grid has newly come into view."""

# A drift under such a pattern while the speckle is renewed. Lengths are those of `broad`, and read short.
LEAST_BROAD_CHANGE_MM, PLAIN_CHANGE_MM, COPY_CHANGE_MM = 0.55, 0.9, 0.05
"""A match of the speckle near rest is checked once its broad change is over the first, and for signs of motion over the
second. Under the third, the frame is a copy."""
ROOM_FOR_A_DRIFT, LEAST_BROAD_STEP_MM = ((0.3, 1.3), (0.6, 0.85), (0.8, 0.65)), 0.17
"""By the detail's agreement at rest, the broad change that a drift of `SAME_PLACE_MM` could hide in: the stronger the
pattern, the shorter it reads. That counts if a shift of the second explains some of it."""
LEAST_HOLDING, LEAVES_REST, HOLDS_ALL = 0.2, 0.08, 0.5
"""A pattern may hold it if the detail agrees by the first at rest, and at the match by no more than the second above
that. Over the third, the whole target is asked beside any part."""
LEAST_BROAD_SHIFT_MM, MOST_BROAD_LEAD_MM, LEAST_LEAD_SHARE = 0.6, 0.5, 0.3
"""It is suspect too if the broad brightness has gone the first from rest, and beyond the match by the second and by
that share of its whole change."""
FIRST_BROAD_FRAMES, ONCE_SUSPECTED, UNMOVED_MM = 3, 0.8, 0.15
"""Or if the broad share of the change is `BROAD_GROWTH` times that of so many first frames. After a suspect frame,
this multiple and that lead are cut to the second. The tissue's own motion clears any of this, but for such
growth at a match within the third of rest."""
BORNE_OUT_HEIGHT = 3.5
"""The height of that motion which clears a match that only a strong pattern, or the room for a drift, is against."""
DRIFT_SLOPES = {
    "lead_mm": 1.32,
    "log_growth": 1.99,
    "log_size_mm": 1.0,
    "log_dark_agreement": 1.48,
    "gain": -9.52,
    "tissue_height": -0.32,
    "correlation": -4.2,
    "from_rest_mm": -1.12,
}
MOST_DRIFT_SCORE, NO_PATTERN = {2: -6.3, 3: -3.8}, {2: 0.06, 3: 0.15}
"""For the anatomy and key frames: a logistic regression for an error of over 2 mm, on slices of patients 28000-28599.
The limit lies just under the lowest score of their 1,002 such frames in cross-validation, or of 156 volumes of patients
29000-29047. Where the detail at rest agrees by under the second, nothing is checked."""
WEAK_PATTERN, WEAK_PATTERN_LEEWAY = 0.15, 2.0
"""The limit is higher by the second once the pattern alone has shown itself to be weaker than the first."""

# Frames that are not laid out as the reference is.
MOST_SPACING_CHANGE = 0.05
"""Of the spacing that a frame states."""
MOST_STRETCH, PLAIN_STRETCH = 0.05, 0.11
"""A stretch counts if it is over the first and raises the agreement, or over the second. One of 10 % reads as 5.5 to
14, and surroundings that stay behind can hide its gain."""
WEAK = 1.4
"""Under this multiple of what is convincing, a match is tried more thoroughly."""
KEEPS_UNDISTORTED, KEEPS_SMOOTHLY = 0.92, 0.8
"""Between searches, a frame is tried again once it has under the first share of the best agreement since the last try,
and thoroughly under the second."""

# Directions that the image leaves open.
SLIDE_MM, UNCONSTRAINED_SHARE = 5.0, 0.5
"""A direction is unconstrained if, slid this far along it, the reference keeps this much more correlation than
across."""
MOST_UNCONSTRAINED_SINE = 0.35
"""Of the angle by which an axis may lean toward an unconstrained direction, and still count as measured."""

# The anatomy, once the speckle has gone. Correlations are those of `register`'s descriptors.
LEAST_ANATOMY_HEIGHT = 3.5
"""In deviations. A lower peak is not worth judging."""
FOLLOW_MM, MOST_FOLLOWED = 6.0, 50
"""After an accepted search, so many frames are sought only this far from the last."""
KEEPS_ANATOMY, KEEPS_ANATOMY_CORE, ANATOMY_RIVAL_MARGIN, MOST_CORE_DRIFT_MM = 0.8, 0.6, 1.25, 1.5
"""They must keep these shares of that search's correlation, this multiple of any rival's, and their core this near."""
FAINT_ANATOMY = 0.5
"""Under this correlation, a followed frame's bounds widen with the cube of its fall."""
STRETCH_TIMES_LEAD = 0.022
"""A stretch of over `MOST_STRETCH` counts if, times the deviations that it gains, it reaches this."""
TURNED_DEG, CHECK_PASSES = 6.0, 8
"""A target that has turned further is searched for as it last lay. Its speckle is then sought for so many passes."""

# Key frames.
LEAST_KEY_AGREEMENT = 0.45
"""Two frames share their speckle. The tissue's texture and ordinary clutter seldom agree so well."""
KEY_LEAD = 0.1
"""A frame that is distorted against the reference must agree this much better with the key frame."""
BORNE_OUT_MM = 1.2
"""Anatomy that is too faint to be accepted still bears a key frame out if its best match lies this near."""
KEY_WORTH_FRAMES, FIRST_WAIT, LONGEST_WAIT = 5, 4, 60
"""A key frame repays its making after so many frames. After one that did not, so many frames pass before the next."""

# Frames that are said to ride with the couch.
LEAST_SEEN_MOVE_MM, SAME_MOVE_SHARE, COUCH_TRAVEL_S = 2.5, 0.35, 15.0
"""They may not, if the target follows a couch move of the first length to within that share of it, in that time."""
