"""One workflow for each task. The command, Python and Slicer all call these."""
