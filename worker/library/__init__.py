"""Behind `gensweep.measure`: from the caller's `model`, data (`tasks`) and `names`, to a `table` of measures."""
