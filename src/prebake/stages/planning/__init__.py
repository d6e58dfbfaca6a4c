"""Download's steps: the manifest of samples, the models' pins, and the shards."""
