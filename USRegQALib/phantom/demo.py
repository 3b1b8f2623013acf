"""The sample case that needs no download."""

from USRegQALib.phantom.pairs import Case, pelvis_case


def demo_case(dimensions: int = 3) -> Case:
    """A simulated patient with a clear gland, who is in none of the training, calibration or test sets."""
    return pelvis_case(9023, 1, "ordinary", dimensions, 1.0 if dimensions == 3 else 0.4)
