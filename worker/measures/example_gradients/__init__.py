"""The gradients of single examples: layer by layer where that is right, and otherwise by `vmap` or a loop."""
