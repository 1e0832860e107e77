"""Cut a job into shards of about equal cost. Only the sweep decides how, so that every shard's process cuts alike."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gensweep.errors import InputError
from gensweep.orchestrator.costs.runtime import can_converge
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.jobs.job import Job
from gensweep.worker.config import Run, RunConfig

MOST_SHARDS = 10_000


class Shard(NamedTuple):
    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def parse_shard(text: str) -> Shard:
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)):
        raise InputError(f"--shard is I/N, such as 0/4 for the first of four, and not {text!r}.")
    shard = Shard(int(match[1]), int(match[2]))
    if not 1 <= shard.of <= MOST_SHARDS:
        raise InputError(f"--shard {shard} asks for {shard.of:,} shards; there may be 1 to {MOST_SHARDS:,}.")
    if shard.number >= shard.of:
        last = shard.of - 1
        raise InputError(
            f"There is no shard {shard}: they count from 0 to {last}. In Slurm, that is --array=0-{last}; "
            "submit the whole array, since a shard with nothing left to do ends at once."
        )
    return shard


def shard_of(job: Job, shard: Shard) -> Job:
    own = deal(job.runs.values(), shard.of, job.options.data)[shard.number]
    return replace(job, selected=tuple(run for run in job.selected if run.run_id in own), shard=str(shard))


def deal(runs: Iterable[Run], count: int, data: str | None = None) -> list[set[str]]:
    """The run ids of each shard.

    The runs are dealt group by group, in rounds of one a shard, the costliest to the shard that has least. So each
    shard has as many runs of each group as any other, which evens out what the estimate of their cost gets wrong.
    """
    runs = list(runs)
    cost = {run.run_id: _cost(run.config, data) for run in runs}
    in_order = [run.run_id for run in sorted(runs, key=lambda run: (run.group, -cost[run.run_id]))]
    shards: list[set[str]] = [set() for _ in range(count)]
    loads = [0.0] * count
    for start in range(0, len(in_order), count):
        costliest_first = sorted(in_order[start : start + count], key=cost.__getitem__, reverse=True)
        for run_id, number in zip(costliest_first, sorted(range(count), key=loads.__getitem__), strict=False):
            shards[number].add(run_id)
            loads[number] += cost[run_id]
    return shards


def _cost(config: RunConfig, data: str | None) -> float:
    """A lower learning rate takes longer to reach a milestone. A square root rounds alike on every machine."""
    slowness = 1 / math.sqrt(config.lr) if can_converge(config) else 1
    return epoch_work(config, data) * config.max_epochs * slowness
