"""The tables: `table` is what one is, `scores` and `runs` make them, and there is a file for each format."""
