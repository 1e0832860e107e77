"""The columns of a store's `runs` that runs.csv keeps. None of them is a measure unless the user says so."""

OUTCOMES = ("state", "epochs", "parameters", "train_loss", "train_accuracy", "test_loss", "test_accuracy", "gap")
CIRCUMSTANCES = ("train_examples", "test_examples", "device", "step_mode", "train_seconds", "measure_seconds")
