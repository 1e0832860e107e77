"""The forms that a report takes, a file each."""
