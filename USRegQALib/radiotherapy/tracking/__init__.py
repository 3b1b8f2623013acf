"""A tracked session: replaying a recording, and its summary and table. The tracker is in `USRegQALib.tracking`."""
