"""The phantom constancy check: today's scan of a phantom against its baseline, as in AAPM TG-154."""
