"""Replay recorded sweeps on simulated devices, and compare the live view's time left with the truth."""
