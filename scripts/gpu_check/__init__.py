"""A GPU's first minutes: prove that the study runs on it, time the ways to run it faster, and project its hours.

It needs torch and the worker's libraries, but no Ray. docs/gpu.md explains its rows.
"""
