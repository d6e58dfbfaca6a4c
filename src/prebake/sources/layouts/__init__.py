"""The ways that people lay a dataset out, each read as rows."""
