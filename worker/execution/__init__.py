"""The stages of `worker.run.execute`: where a run starts, its training, its snapshots and its measures."""
