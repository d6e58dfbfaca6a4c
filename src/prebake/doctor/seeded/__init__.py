"""Each library's own class on seeded weights, saved as its published models are. The tests and benchmarks use them too.

A builder gives the real size, unless its settings say otherwise. Its module imports the library.
"""
