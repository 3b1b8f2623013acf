"""What a physicist does with results: couch corrections, sessions, commissioning and studies."""
