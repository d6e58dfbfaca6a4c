"""One camera's view of a scene: its frames, cameras, depth and latents."""
