"""Whole studies: many image pairs from a manifest, and their statistics."""
