"""Training: one update (`optimizers`, `updates`), an epoch of them (`steps`, `graph`), a whole run (`trainer`)."""
