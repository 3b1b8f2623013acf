"""Finding the transform: the NCC kernel and its optimiser, the exhaustive search, the CNN similarity."""
