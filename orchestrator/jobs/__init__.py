"""What a command has been asked to do (`job`), and what of that the store still lacks (`plan`)."""
