"""The kinds for `cut:`."""
