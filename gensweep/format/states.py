"""The states of a run."""

# A run with a result has one of these in its file in `runs`.
TRAINED = ("converged", "max_epochs", "diverged")
IMPORTED = "imported"  # trained elsewhere, so how its training ended is not known
RESULTS = (*TRAINED, IMPORTED)

# A run without one has one of these, by its latest attempt.
NO_RESULT = ("pending", "running", "failed")
SILENCE_SECONDS = 120  # an attempt that has not written for this long is taken to be dead
