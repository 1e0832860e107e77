"""Training: one update (`optimizers`, `updates`), an epoch of them (`steps`, `graph`), a whole run (`trainer`).

A user's optimiser is stepped by `own`, and `check` tries every run before any of them trains.
"""
