"""Between runs: gc, and rollback."""
