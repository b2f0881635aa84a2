"""Normalising, splitting and selecting text, and filling templates."""
