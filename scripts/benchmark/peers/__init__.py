"""The measures beside other libraries: `python -m scripts.benchmark.peers --data DATA`."""
