"""MRML nodes as the engine's images, targets and transforms, and back."""
