"""Simulated scans with known motion."""
