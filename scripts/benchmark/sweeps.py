"""`python -m scripts.benchmark.sweeps`: what large sweeps cost to plan, and what Ray and the store add to runs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from scripts.benchmark.scale import scale


def gensweep(*words: object) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "gensweep", *map(str, words)]
    output = subprocess.check_output(command, text=True, env=os.environ | {"RAY_ADDRESS": "local"})
    return time.perf_counter() - started, output


def overhead(folder: Path, data: str | None, epochs: int, runs: int) -> None:
    """A real sweep of equal runs, after the estimate that --dry-run --probe gives for it."""
    sweep = {"base": {"model": "mlp", "width": 16, "milestone": 0, "max_epochs": epochs}, "seeds": list(range(runs))}
    (folder / "equal.yaml").write_text(json.dumps(sweep))
    words = ["launch", folder / "equal.yaml", "--store", folder / "equal", *(["--data", data] if data else [])]
    print(gensweep(*words, "--dry-run", "--probe")[1])
    wall, output = gensweep(*words)
    slots = int(output.partition("(loopback only): ")[2].split()[0])
    table = pd.read_parquet(folder / "equal" / "runs").sort_values("finished_at")
    busy = (table.train_seconds + table.measure_seconds).sum()
    print(f"{runs} runs of {busy / runs:.0f} s, {busy / 60:.1f} min in all, took {wall:.0f} s on {slots} devices.")
    print(f"Outside training and measuring: {1 - busy / slots / wall:.1%}, or {wall - busy / slots:.1f} s.")
    if runs <= slots:
        return
    # Each device's first and last end enclose all of its other runs, and none of the launch's own start and end.
    ends = (pd.to_datetime(table.finished_at) - pd.Timestamp(table.finished_at.iloc[0])).dt.total_seconds()
    enclosed = table.train_seconds.iloc[slots:].sum() + table.measure_seconds.iloc[:-slots].sum()
    between = (ends.iloc[-slots:].sum() - ends.iloc[:slots].sum() - enclosed) / (runs - slots)
    print(f"Of that, between one run and the next: {between:.1f} s a run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.benchmark.sweeps", description=__doc__)
    parser.add_argument("part", choices=["scale", "overhead"])
    parser.add_argument("--data", help="CIFAR-10, when not torchvision's download")
    parser.add_argument("--epochs", type=int, default=50, help="choose so that a run takes a minute")
    parser.add_argument("--runs", type=int, default=12, help="a multiple of the number of devices")
    parser.add_argument("--repeats", type=int, default=1, help="for `scale`: how many timings make a median")
    parser.add_argument("--keep", type=Path, help="for `scale`: a folder in which its stores are kept, and found again")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if flags.part == "scale":
            scale((flags.keep or Path(scratch)).absolute(), flags.repeats)
        else:
            overhead(Path(scratch), flags.data, flags.epochs, flags.runs)
