"""The curvature of the training loss at the final weights."""
