"""Sweeps, with what each of their runs cost."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch

from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.networks import architecture, build_network
from scripts.gpu_check.study import study

ROOT = Path(__file__).resolve().parents[3]
MINIATURE = Path(__file__).with_name("miniature.yaml")


class Cost(NamedTuple):
    epochs: int
    train_seconds: float
    measure_seconds: float  # of the measures at its end
    other_seconds: float  # its data, scores, snapshots and files


class Recording(NamedTuple):
    costs: dict[Run, Cost]
    # For `gensweep measure`: the runs as they were trained, by id. `costs` then has no training.
    trained: dict[str, tuple[Run, Cost]] | None = None


def _recorded(name: str, runs: Iterable[Run]) -> dict[Run, Cost]:
    """costs.csv lists each sweep's runs in the sweep's own order."""
    table = pd.read_csv(Path(__file__).with_name("costs.csv")).query("sweep == @name")
    return dict(zip(runs, map(Cost._make, table[list(Cost._fields)].itertuples(index=False)), strict=True))


def _trained(name: str) -> Recording:
    source = MINIATURE if name == "miniature" else ROOT / "examples" / name / "sweep.yaml"
    return Recording(_recorded(name, load_sweep(str(source)).runs))


def _measured(sweep: str, family: str) -> Recording:
    trained, measures = _trained(sweep).costs, requests(MeasureConfig((family,)))
    costs = _recorded(f"{sweep} {family}", (replace(run, measures=measures) for run in trained))
    return Recording(costs, {run.run_id: (run, cost) for run, cost in trained.items()})


def _thesis_mlp() -> Recording:
    """That group without biases, on CIFAR-10. Its seconds are from two machines, and include two more families."""
    runs = load_sweep("thesis", ["bias=false", "input_scale=1"]).runs
    return Recording(_recorded("thesis mlp", (run for run in runs if run.group == "mlp")))


def _simulated(a_layer: float = 0, fixed: float = 0) -> Recording:
    """The whole thesis, with the epochs that its sums of losses imply.

    An epoch takes a second for every 10¹² multiply-adds, of which it has 0.01 to 43; `a_layer` for each of its 4 to 38
    layers, as on a GPU; and `fixed` more.
    """
    lengths, costs = {run.config: round(run.epochs) for run in study()}, {}
    for run in load_sweep("thesis").runs:
        pace = epoch_work(run.config) / 1e12 + a_layer * _layers(architecture(run.config)) + fixed
        costs[run] = Cost(lengths[run.config], lengths[run.config] * pace, 6 * pace, 0)
    return Recording(costs)


@cache
def _layers(config: RunConfig) -> int:
    return sum(weight.dim() > 1 for weight in build_network(config, torch.device("meta")).parameters())


RECORDINGS: dict[str, Callable[[], Recording]] = {
    "miniature": lambda: _trained("miniature"),
    "miniature, measure transfer": lambda: _measured("miniature", "transfer"),
    "sam": lambda: _trained("sam"),
    "sam, measure capacity": lambda: _measured("sam", "capacity"),
    "thesis, mlp": _thesis_mlp,
    "thesis, simulated": _simulated,
    "thesis, simulated, a cost a layer": lambda: _simulated(a_layer=0.25),
    "thesis, simulated, a fixed cost": lambda: _simulated(fixed=4),
}
