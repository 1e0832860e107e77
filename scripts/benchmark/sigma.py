"""The search for PAC-Bayes σ beside the plain one, on a store's trained networks."""

import json
import math
from io import BytesIO
from typing import Any
from unittest.mock import patch

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.evaluation import score
from gensweep.worker.measures import MeasureConfig, TrainedRun, compute_measure, requests
from gensweep.worker.measures.weights import noise
from gensweep.worker.store import Store, layout
from gensweep.worker.store.store import Row, parse_rows
from gensweep.worker.sweep_run import sweep_run

HALVINGS, DRAWS = 15, 10


def compare_searches(location: str, data: str | None, count: int) -> list[dict[str, Any]]:
    store = Store(location)
    rows = [parse_rows(store.read(f"runs/{name}"))[0] for name in store.entries("runs") if name.endswith(".parquet")]
    converged = sorted((row for row in rows if row["state"] == "converged"), key=lambda row: row["parameters"])
    return [_compare(store, row, data) for row in converged[:: max(1, len(converged) // count)][:count]]


def _compare(store: Store, row: Row, data: str | None) -> dict[str, Any]:
    config = RunConfig.from_settings(json.loads(row["settings"]))
    weights = torch.load(BytesIO(store.read(layout.weights_file(row["weights"], "final"))), weights_only=True)
    train, test = to_device(load_images(config.dataset, data)[0], prepare_device())
    run = sweep_run(config, [], lambda _: weights, train, test)
    with patch.object(noise, "score", wraps=score) as scored:
        ours = compute_measure(requests(MeasureConfig(measures=("pac_bayes_sharpness",)))[0], run)
    plain, plain_error = _plain_search(run)
    return {
        "run": f"{config.model} width={config.width} depth={config.depth} lr={config.lr}",
        "sigma": ours["value"] ** -0.5,
        "relative_error": ours["standard_error"] / ours["value"] / 2,
        "passes": sum(len(call.args[2]) for call in scored.call_args_list) / len(train),
        "plain_sigma": plain,
        "plain_relative_error": plain_error,
        "plain_passes": HALVINGS * DRAWS,
    }


@torch.no_grad()
def _plain_search(run: TrainedRun) -> tuple[float, float]:
    """σ, and its relative standard error from the spread of the draws."""
    allowed = run.train_scores.errors.mean().item() + MeasureConfig.pac_bayes_error

    def errors(log_sigma: float) -> torch.Tensor:
        draws, found = run.generator("plain search"), []
        for _ in range(DRAWS):
            network = run.working_copy()
            for weight in network.parameters():
                weight.add_(torch.randn(weight.shape, generator=draws).to(weight.device), alpha=math.exp(log_sigma))
            found.append(score(network, run.train).errors.mean())
        return torch.stack(found)

    low, high = math.log(1e-5), 0.0
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        last = errors(middle)
        low, high = (middle, high) if last.mean() <= allowed else (low, middle)
    slope = (errors(middle + 0.05).mean() - last.mean()).item() / 0.05
    return math.exp(low), last.std().item() / math.sqrt(DRAWS) / slope
