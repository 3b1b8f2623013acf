"""Slicer's scene: nodes in, results out, and the process that does the work. RAS exists only here.

From the top down: `logic` is what the console offers; `jobs` run the tasks; `workspace` holds the running job and the
result on show; `results` are the records in the scene; `views` draw; `nodes` read and make nodes; `worker` computes.
"""
