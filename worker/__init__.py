"""One run: its data, network, training and measures, and the store that it writes. Never imports Ray."""
