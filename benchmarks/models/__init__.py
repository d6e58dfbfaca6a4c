"""prebake against a plain loop, Lhotse and the padded-batch script, as whole processes that take turns."""
