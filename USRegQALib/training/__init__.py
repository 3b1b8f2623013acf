"""Labelled sets, and the training of classifiers and networks."""
