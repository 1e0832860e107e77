"""The time and peak memory of a whole report, each in a fresh process: `python -m scripts.benchmark.report`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd


def synthetic_runs(measures: int = 10, seeds: int = 5) -> pd.DataFrame:
    """One group, the costliest shape, of 1,000 configurations. Its measures range from very good to noise."""
    random = np.random.default_rng(0)
    grid = product(np.geomspace(1e-4, 1e-1, 10), range(8, 88, 8), range(1, 11), range(seeds))
    runs = pd.DataFrame(grid, columns=["lr", "width", "depth", "seed"])
    signal = -0.3 * np.log(runs["lr"]) - 0.01 * runs["width"] + 0.1 * runs["depth"] + random.normal(0, 0.3, len(runs))
    noises = np.geomspace(0.2, 14, measures)
    noisy = {f"measure_{k}": signal + random.normal(0, noise, len(runs)) for k, noise in enumerate(noises)}
    return pd.concat([runs.assign(gap=0.1 + 0.04 * signal), pd.DataFrame(noisy)], axis="columns")


def time_report(*words: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "analysis", *words, "--out", out], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, the peak of this child alone
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"The report of {words[0]} ended with status {process.returncode}.")
        page = Path(out, "report.html").stat().st_size
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {peak / 1e6:.0f} | {page / 1e6:.1f}"


def main() -> None:
    argparse.ArgumentParser("python -m scripts.benchmark.report", description=__doc__).parse_args()
    print("| runs × measures | seconds | CPU seconds | peak MB | report.html MB |\n| --- | ---: | ---: | ---: | ---: |")
    print(f"| 270 × 7, the thesis's six groups | {time_report('thesis')} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        table = os.path.join(folder, "runs.csv")
        for seeds, measures in (5, 10), (1, 50), (1, 100), (1, 200):
            synthetic_runs(measures, seeds).to_csv(table, index=False)
            figures = time_report(table, "--measures", "measure_*", "--test-size", "10000")
            print(f"| {1000 * seeds:,} × {measures}, one group | {figures} |", flush=True)


if __name__ == "__main__":
    main()
