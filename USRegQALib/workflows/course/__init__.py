"""A patient's course, from an export or a manifest to a folder that grows by the day."""
