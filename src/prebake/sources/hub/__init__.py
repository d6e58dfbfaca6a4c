"""A dataset on the Hub as a source: its files at one commit, and their copies in the workspace."""
