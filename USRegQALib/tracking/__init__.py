"""Following the target through a session. Only `tracker` and the modules it alone uses need the compiled engine."""
