"""Measures of ventilation inside a mask."""
