"""`python -m scripts.benchmark`: speed and memory against honest baselines, on a CPU or GPU, with no Ray."""
