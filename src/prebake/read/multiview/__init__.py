"""Training items from a `multiview` release, in the form that NVIDIA Lyra's models take."""
