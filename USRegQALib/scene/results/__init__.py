"""Results as they are stored in the scene."""
