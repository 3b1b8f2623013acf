"""Slicer's scene: nodes in, results out, and the process that does the work. RAS exists only here."""
