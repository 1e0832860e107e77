"""The figures, a function each, on matplotlib's axes. `catalogue` lists those of a study, and `saving` writes them."""
