"""The room that runs take in the store."""

from typing import NamedTuple

from gensweep.format.snapshots import Snapshot
from gensweep.orchestrator.costs.remainder import Remainder
from gensweep.orchestrator.costs.sizes import parameters
from gensweep.worker.config import RunConfig

RUN_BYTES, SNAPSHOT_TABLE_BYTES, ROW_BYTES = 40_000, 6_000, 100  # of Parquet and JSON
OPTIMIZER_STATE = {"sgld": 1, "adam": 2, "adamw": 2}  # as a multiple of the weights


class Disk(NamedTuple):
    """Bytes that a run adds, if it takes all its epochs."""

    total: int
    for_snapshots: int  # of the total


def disk_bytes(left: Remainder, data: str | None = None) -> Disk:
    """Float32 weights at the start, after one epoch, at the end and at each snapshot; the optimiser's state; rows."""
    run, last = left.run, left.done + left.to_train
    weights, always = 4 * parameters(run.config, data), {0, 1, last}
    copied = set(left.held.weights) if left.held else set()  # from its origin, unless it has them itself
    if left.held and left.to_train:
        copied -= {left.held.epochs}  # those are kept only as a snapshot
    for_run = 0
    if not left.has_result:
        for_run = weights * (len(always | copied) + _optimizer_state(run.config)) + RUN_BYTES + ROW_BYTES * last
    if not run.snapshots:
        return Disk(for_run, 0)
    held = left.held_if_it_ends_at(last)
    lacking = held.lacking_snapshots(run)
    files: set[Snapshot | None] = {held.snapshots.get(name, name) for name in lacking}
    rows = len(lacking) + sum(len(requests) for requests in held.lacking_measures(run).values())
    for_snapshots = weights * len(files - always - copied) + (SNAPSHOT_TABLE_BYTES + ROW_BYTES * rows if lacking else 0)
    return Disk(for_run + for_snapshots, for_snapshots)


def _optimizer_state(config: RunConfig) -> int:
    """A user's optimiser is taken to keep as much as Adam."""
    if config.optimizer in ("sgd", "sam"):
        return 1 if config.momentum else 0
    return OPTIMIZER_STATE.get(config.optimizer, OPTIMIZER_STATE["adam"])
