"""`gensweep import`: a `manifest` -> runs whose checkpoints fit (`checking`) -> a store (`writing`)."""
