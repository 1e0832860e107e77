"""The CPU-seconds of `status` and of dry runs, on stores of up to 10,000 finished runs.

One run is really trained and measured. The stores hold its files under the ids and settings of the thesis's runs.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from gensweep.orchestrator.costs.sizes import parameters
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import Run
from gensweep.worker.store import Store, layout
from gensweep.worker.store.manifest import write_manifest
from gensweep.worker.store.store import Row, parse_rows

SEEDS = (1, 10, 38)  # of 270 runs each
EPOCHS = 400
SNAPSHOTS = [0, 1, 2, 4, 8, 16, 32, 64, 128, 256]
SNAPSHOT_WEIGHTS = {f"epoch{epoch}.pt" for epoch in SNAPSHOTS if epoch > 1}  # which other runs do not have
PLAIN = [f"max_epochs={EPOCHS}"]
WITH_SNAPSHOTS = [*PLAIN, f"snapshots={SNAPSHOTS}", "measure_at=snapshots"]
TINY = ["dataset=digits", "train_size=64", "lr=0.00001", "width=8", "depth=2"]  # too slow to meet any milestone


def scale(folder: Path, repeats: int) -> None:
    """The worst case: every run has ended, so each has files to read. Stores that `folder` has are used again."""
    template = _template(folder / "template")
    print("| finished runs | store | `status` | `launch --dry-run` | the same, raising `max_epochs` |")
    print("| ---: | --- | ---: | ---: | ---: |")
    for seeds in SEEDS:
        size = f"seeds={list(range(seeds))}"
        full, plain, old = (folder / f"{kind}-{seeds}" for kind in ("snapshots", "plain", "old"))
        if not (old / layout.MANIFEST).exists():
            _build(template, full, plain, old, size)
        runs = len(os.listdir(plain / "runs"))
        for name, store, changes in (("no snapshots", plain, PLAIN), ("ten snapshots", full, WITH_SNAPSHOTS)):
            print(f"| {runs:,} | {name} | {_times(store, runs, [size, *changes], repeats)} |", flush=True)
    print(f"| {runs:,} | without outlines | {_times(old, runs, [size, *PLAIN], repeats=1)} |")


def _times(store: Path, runs: int, changes: list[str], repeats: int) -> str:
    dry_run = ["launch", "--store", str(store), "--dry-run", *_flags(changes)]
    commands = {
        f"{runs:,} of {runs:,} runs done": ["status", str(store)],
        f"{runs:,} done, 0 to go": dry_run,
        f"0 done, {runs:,} to go": [word.replace(PLAIN[0], f"max_epochs={2 * EPOCHS}") for word in dry_run],
    }
    _cpu_seconds(["status", str(store)], "done")  # untimed, so that every command finds the files in memory
    seconds = (median(_cpu_seconds(words, said) for _ in range(repeats)) for said, words in commands.items())
    return " | ".join(f"{each:.1f}" for each in seconds)


def _cpu_seconds(words: list[str], expected: str) -> float:
    """User and system, of the whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([sys.executable, "-m", "gensweep", *words], text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if expected not in output:
        raise SystemExit(f"`gensweep {words[0]}` did not say {expected!r}, but:\n{output}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _flags(changes: Iterable[str]) -> list[str]:
    return [word for change in changes for word in ("--set", change)]


def _template(folder: Path) -> Path:
    words = ["train", "--only", "group=mlp", "--store", str(folder), *_flags([*TINY, *WITH_SNAPSHOTS])]
    _cpu_seconds(words, "1 of 1 run done")
    return folder


def _build(template: Path, full: Path, plain: Path, old: Path, size: str) -> None:
    """Three stores of the same runs: with snapshots, without, and with tables as the first release writes them."""
    (source,) = os.listdir(template / layout.WEIGHTS)
    data_sets = [*layout.SCHEMAS, *layout.SNAPSHOT_SCHEMAS]
    tables = {name: parse_rows((template / layout.table_file(name, source)).read_bytes()) for name in data_sets}
    (row,) = tables["runs"]
    found = [*template.glob(f"{layout.ATTEMPTS}/*/*"), *template.glob(f"{layout.WEIGHTS}/*/*/*")]
    others = [str(path.relative_to(template)) for path in found]
    store = Store(str(full))
    store.create()
    for run in load_sweep("thesis", [size, *PLAIN]).runs:
        attempt = f"0001-{run.run_id[:8]}"
        for data_set, rows in (tables | {"runs": [_row_of(run, attempt, row)]}).items():
            own = [each | {"run_id": run.run_id, "attempt": attempt} for each in rows]
            store.write_rows(data_set, run.run_id, own)
            if schema := layout.SCHEMAS.get(data_set):
                path = layout.table_file(data_set, run.run_id)
                os.link(full / path, _in_a_folder(plain / path))
                pq.write_table(pa.Table.from_pylist(own, schema), _in_a_folder(old / path))
        for path in others:
            copy = path.replace(source, run.run_id).replace(row["attempt"], attempt)
            os.link(f"{template}/{path}", _in_a_folder(f"{full}/{copy}"))
            if os.path.basename(path) not in SNAPSHOT_WEIGHTS:
                os.link(f"{template}/{path}", _in_a_folder(f"{plain}/{copy}"))
    for top in (layout.ATTEMPTS, layout.WEIGHTS):
        (old / top).symlink_to(plain / top)
    for folder, changes in ((full, WITH_SNAPSHOTS), (plain, PLAIN), (old, PLAIN)):
        sweep = load_sweep("thesis", [size, *changes])
        write_manifest(Store(str(folder)), sweep.name, sweep.axes, sweep.runs, {"cifar10": row["fingerprint"]})


def _row_of(run: Run, attempt: str, row: Row) -> Row:
    settings = run.config.settings()
    own = {name: settings[name] for name in ("dataset", "model", "optimizer", "lr", "width", "depth", "seed")}
    own |= {"group": run.group, "settings": json.dumps(settings), "parameters": parameters(run.config)}
    return row | own | {"weights": layout.weights_folder(run.run_id, attempt)}


def _in_a_folder(path: Path | str) -> Path | str:
    if not os.path.isdir(folder := os.path.dirname(path)):
        os.makedirs(folder)
    return path
