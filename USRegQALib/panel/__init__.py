"""The parts of the module's panel. No other code knows Qt, and no mathematics is done here."""
