"""What the terminal shows. All of it comes from the store, so it looks the same wherever the runs are."""
