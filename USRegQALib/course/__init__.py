"""A patient's course: each day is matched to a template, learnt from the days before it."""
