"""Finds a better prompt for the unchanged app, and claims a gain only if held-out cases prove it."""
