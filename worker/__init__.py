"""One run: its data, network, training and measures, and the store that it writes. Never imports Ray."""

__version__ = "0.2.0"
