"""The long-lived child process that runs the engine. Nothing in this folder imports Slicer.

Slicer's idle loop holds the GIL, so a thread would starve; and only a process can be stopped at any moment.
"""
