"""Intervals, paired tests and the stopping rule."""
