"""What a physicist does with results: tracking, couch corrections, studies and reports."""
