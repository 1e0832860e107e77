"""Finding the user's cluster (`records`), and having its head carry out a command typed elsewhere (`remote`)."""
