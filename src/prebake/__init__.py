"""Turn media datasets into training-ready features, once."""
