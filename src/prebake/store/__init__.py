"""What is kept on disk: the workspace, the cache and the release format."""
