"""download → precompute → merge → publish. Each can be killed, repeated, or run twice at once.

Start with the four modules of those names. Download's steps are in `planning`, and merge's in `assembly`.
"""
