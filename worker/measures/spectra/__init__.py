"""The shape of each layer's spectrum."""
