"""download → precompute → merge → publish. Each can be killed, repeated, or run twice at once."""
