"""The tangent kernel, and the marginal likelihood."""
