"""The tables: `table` is what one is, `compact`, `scores` and others make them, and each format has a file."""
