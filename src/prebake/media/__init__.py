"""Pure functions from bytes to media. They know no file names and no workspace."""
