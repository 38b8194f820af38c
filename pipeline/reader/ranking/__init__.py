"""Ranked feeds and suggestions: posts in the order of a score instead of their time."""
