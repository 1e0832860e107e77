"""Seconds for each measure, and gradient variance beside a loop over examples."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn import functional as F

from gensweep.worker.config import MeasureRequest, RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.evaluation import score
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures import MEASURES, MeasureConfig, TrainedRun, compute_measure, requests
from gensweep.worker.measures.example_gradients.layerwise import why_not_layerwise
from gensweep.worker.measures.weights.noise import WeightNoise
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.training.trainer import Trainer
from scripts.benchmark.timing import peak_megabytes, seconds, spread

LOOPED_EXAMPLES = 64
SIGMA_PASSES = 5.7  # over the training set: the rough halvings, and five evaluations where three are the least


def time_measures(config: RunConfig, data: str | None, budget: float, repeats: int) -> dict[str, Any]:
    """Where a pass over the training set takes over `budget` seconds, part of it is timed, and scaled up."""
    train, test = to_device(load_images(config.dataset, data)[0], prepare_device())
    total, trainer = len(train), Trainer(config, train.first(4 * config.batch_size))
    trainer.train_epoch()

    def finished(count: int) -> TrainedRun:
        return sweep_run(config, trainer.losses, trainer.weights.__getitem__, train.first(count), test.first(1))

    def one_pass(run: TrainedRun) -> float:
        network = run.working_copy()
        return min(seconds(lambda: score(network, run.train)) for _ in range(2))

    count = min(total, max(128, math.ceil(128 * budget / one_pass(finished(128)))))
    while count < total and (taken := one_pass(finished(count))) < budget / 2:
        count = min(total, math.ceil(count * budget / taken))
    run, looped = finished(count), finished(LOOPED_EXAMPLES)
    draws = max(2, round(MeasureConfig.noise_draws * count / total))  # so that each has as many examples as ever

    def afresh(request: MeasureRequest) -> object:
        run.shared.clear()
        return compute_measure(request, run)

    work = {r.name: partial(afresh, r) for r in requests(replace(MeasureConfig(), noise_draws=draws))}
    # A network this young may have no σ, so one pass of the search is timed.
    work["pac_bayes_sharpness"] = lambda: WeightNoise(run, draws).rise("errors", 0.01)  # type: ignore[assignment]
    scales = dict.fromkeys(work, total / count) | dict.fromkeys(("sotl", "sotl_e50", "tse_ema"), 1)
    scales["pac_bayes_sharpness"] *= SIGMA_PASSES
    assert not run.diverged and MEASURES.keys() >= work.keys()

    times: dict[str, list[float]] = {name: [] for name in [*work, "loop"]}
    for _ in range(repeats):
        # The trial of the layerwise pass is as long for the whole set as for a part, so it is not scaled up.
        trial = seconds(partial(why_not_layerwise, run.working_copy(), run.train, run.sample(run.train, None, "trial")))
        for name, measure in work.items():
            once = trial if name in ("initial_grad_variance", "final_grad_variance") else 0
            times[name].append((seconds(measure) - once) * scales[name] + once)
        times["loop"].append(seconds(partial(_looped_variance, looped, looped.network())) * total / LOOPED_EXAMPLES)
    return {
        "seconds": {name: spread(values) for name, values in times.items()},
        "share_timed": {"measures": count / total, "loop": LOOPED_EXAMPLES / total},
        "peak_megabytes": peak_megabytes(),
    }


def _looped_variance(run: TrainedRun, network: torch.nn.Module) -> float:
    weights = list(network.parameters())
    for weight in weights:  # as torch lays them out: ours would cost the loop a copy of every gradient
        weight.data = weight.data.contiguous()
    squares = weights[0].new_zeros((), dtype=torch.float64)
    total = squares.new_zeros(sum(weight.numel() for weight in weights))
    for inputs, labels in run.train.batches(1):
        gradients = torch.autograd.grad(F.cross_entropy(averaged_outputs(network, inputs), labels), weights)
        gradient = torch.cat([part.flatten() for part in gradients])
        squares += gradient.dot(gradient)
        total += gradient
    return (squares / len(run.train) - (total / len(run.train)).square().sum()).item()
