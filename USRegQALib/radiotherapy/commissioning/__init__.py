"""Commissioning: tests of the registration on a site's own image pair, each against a tolerance."""
