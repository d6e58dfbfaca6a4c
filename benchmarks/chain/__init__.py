"""Cutting, scoring, transcribing and encoding: a whole `prebake run` against a plain script."""
