"""Planning: from the sources and the cache to the samples of a run, and to what each round computes."""
