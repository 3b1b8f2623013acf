"""Images, where their voxels lie, what they show, and rigid motion. Millimetres and LPS throughout."""
