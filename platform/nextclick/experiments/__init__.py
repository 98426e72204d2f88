"""Comparisons of models, and their reports."""
