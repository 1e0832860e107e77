"""Images: where they come from, decoded once a node (`cache`), on the device (`examples`, `training_set`)."""
