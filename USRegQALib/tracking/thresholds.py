"""Every number by which the tracker judges a frame, and what they were calibrated on.

They hold for the agreement of `fit` on the fine detail of `detail`, and for the peaks of `speckle_search`. After a
change to any of those, or to the phantom, run `Testing/benchmarks/tracking.py calibrate` and then `accuracy`.
Where a threshold is a dictionary, its keys are the image's dimensions.
"""

CALIBRATION = "simulated sessions"
"""The bounds' factors were fitted on the phantom's patients 7100-7149. The rest was chosen on patients 7000-7049 and
7200-7239, and on RESECT cases 1, 3, 4, 5 and 24."""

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
LEAST_PEAK_HEIGHT = 5.0
"""In deviations, for a peak of the search. Among so many shifts, other tissue has lower ones that fit convincingly."""

# Rivals.
SAME_PLACE_MM = 2.0
MOST_RIVAL_SHARE = 0.7
KEEPS, KEEPS_AT_REST, RIVAL_MARGIN = 0.65, 0.8, 1.5
"""A frame needs no search while it keeps this share of the agreement that the last search confirmed."""

# Patterns that stay with the probe.
AT_REST_MM, AWAY_MM = 1.5, 5.0
LEAST_BRIGHT_TO_DARK = 0.6
"""Standing patterns show in the dark. A match at rest is suspect if the bright blocks agree much less than the dark."""
FADED = 0.65
"""It is suspect too under this share of the usual at rest, unless the standing pattern has proved much fainter."""
COPY_AGREEMENT = 0.95
"""A frame that agrees better is a copy of the reference, and says nothing about what is usual."""

# Directions that the image leaves open.
SLIDE_MM, UNCONSTRAINED_SHARE = 5.0, 0.5
"""A direction is unconstrained if, slid this far along it, the reference keeps this much more correlation than
across."""
MOST_UNCONSTRAINED_SINE = 0.35
"""Of the angle by which an axis may lean toward an unconstrained direction, and still count as measured."""
