"""`python -m scripts.benchmark.sweeps`: what large sweeps cost to plan, and what Ray and the store add to runs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd

from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.store import Store, layout
from gensweep.worker.store.manifest import write_manifest
from gensweep.worker.store.store import parse_rows


def gensweep(*words: object) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "gensweep", *map(str, words)]
    output = subprocess.check_output(command, text=True, env=os.environ | {"RAY_ADDRESS": "local"})
    return time.perf_counter() - started, output


def scale(folder: Path) -> None:
    """The worst case: every run has ended, so each has files to read."""
    gensweep("train", "demo", "--only", "group=mlp", "--set", "lr=0.1", "--set", "width=4", "--store", folder / "one")
    one = Store(str(folder / "one"))
    name = next(iter(one.entries("runs")))
    result = {data_set: parse_rows(one.read(f"{data_set}/{name}")) for data_set in layout.SCHEMAS}
    result["curves"] = [result["curves"][0] | {"epoch": epoch + 1} for epoch in range(400)]
    store = Store(str(folder / "many"))
    store.create()
    print("| finished runs | `launch --dry-run` | `status` |\n| --- | --- | --- |")
    for seeds in (1, 10, 20):
        change = f"seeds={list(range(seeds))}"
        sweep = load_sweep("thesis", [change])
        for run in sweep.runs:
            if not store.exists(layout.table_file("runs", run.run_id)):
                rows = [result["measures"][0] | {"measure": r.name, "settings": r.settings} for r in run.measures]
                store.publish(run.run_id, result | {"measures": rows})
                store.write_json(layout.attempt_file(run.run_id, "0001-00000000", layout.STATUS), {"state": "done"})
                weights = layout.weights_folder(run.run_id, result["runs"][0]["attempt"])
                for moment in layout.MOMENTS:  # a plan only looks whether they are there
                    store.write(layout.weights_file(weights, moment), b"")
        write_manifest(store, sweep.name, sweep.axes, sweep.runs, {})
        plans = [gensweep("launch", "--set", change, "--store", store.location, "--dry-run") for _ in range(3)]
        assert "0 to go" in plans[0][1]
        status = median(gensweep("status", store.location)[0] for _ in range(3))
        print(f"| {len(sweep.runs):,} | {median(plan[0] for plan in plans):.1f} s | {status:.1f} s |", flush=True)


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
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if flags.part == "scale":
            scale(Path(scratch))
        else:
            overhead(Path(scratch), flags.data, flags.epochs, flags.runs)
