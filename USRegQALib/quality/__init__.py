"""Judging a transform: bootstraps, features, classifiers, error bounds and the verdict."""
