"""Slurm: what a job was given, a Ray across its nodes, and its place in the queue."""
