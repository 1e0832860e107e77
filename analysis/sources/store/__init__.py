"""A store as a `Source`: `files` reads and checks, and `reading` makes one table of what they hold."""
