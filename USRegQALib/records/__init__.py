"""Each task's findings as stored, with where they came from and who signed them. None of it loads the engine."""
