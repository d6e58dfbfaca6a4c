"""diffusers' VAEs. Only `config` can be imported without torch."""
