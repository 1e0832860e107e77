"""A network's weights as matrices: their norms and paths, and what noise or pruning does to them."""
