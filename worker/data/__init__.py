"""Images: where they come from (`sources`, `parquet`), decoded once a node (`cache`), on the device (`examples`)."""
