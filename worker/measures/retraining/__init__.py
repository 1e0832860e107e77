"""Measures that train the network again."""
