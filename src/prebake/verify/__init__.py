"""Checks a release: by itself, against its recipe, and by ear."""
