"""Pure functions from bytes to media. They know no sources and no workspace."""
