"""What a network does, found by running it, and the copies of it that measures may work on."""
