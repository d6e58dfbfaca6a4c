"""Merge's steps: the account of every sample, the parts, and the card."""
