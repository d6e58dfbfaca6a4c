"""The compose stack: what `make up`, `make join` and `make down` run."""
