"""Signs that a network or data set is not the one that a store's runs were trained with.

A false sign would cost the user those runs, so whatever cannot be checked, or is not repeatable, is no sign.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress

import torch

from gensweep.worker.config import Options, RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.loading import load_data
from gensweep.worker.data.stored import images_at_hand, is_downloaded, tensors_for
from gensweep.worker.device import device_name
from gensweep.worker.evaluation import predict
from gensweep.worker.networks import build_network
from gensweep.worker.store import Store, layout
from gensweep.worker.store.store import Damaged, Row, parse_rows
from gensweep.worker.store.tensors import parse_tensors
from gensweep.worker.sweep_run import sweep_run

CPU = torch.device("cpu")
FEW = 16  # test examples, on which a network is timed and must repeat itself
MOST_SECONDS = 60  # for a pass over the test set

Weights = dict[str, torch.Tensor]


def difference(slot: str, runs: Mapping[str, RunConfig], options: Options) -> str | None:
    """How the code differs, if the first or the last run shows it. `runs` has each stored run with the code at hand."""
    store = Store(options.store)
    finished, begun = store.entries("runs"), store.entries(layout.ATTEMPTS)
    tried = [run for run in runs if f"{run}.parquet" in finished] or [run for run in runs if run in begun]
    for run_id in dict.fromkeys(tried[:1] + tried[-1:]):
        row, weights = _stored(store, run_id)
        with suppress(Exception):  # the launch has its own checks, which say what is wrong with the code
            if slot == "dataset" and row and tensors_for(runs[run_id].dataset_spec, options)[1] != row["fingerprint"]:
                return f"it gives other examples than run {run_id} had"
            if slot == "model" and weights and (why := _of_network(runs[run_id], row, weights, options)):
                return f"{why} run {run_id}"
    return None


def _stored(store: Store, run_id: str) -> tuple[Row, Weights | None]:
    """A run's row and its final weights, or only the weights of its last checkpoint."""
    row: Row = {}
    with suppress(Damaged):
        if rows := store.load(layout.table_file("runs", run_id), parse_rows):
            row = rows[0]
            final = layout.weights_file(layout.weights_folder(run_id, row["attempt"]), "final")
            return row, store.load(final, parse_tensors)
        for attempt, kinds in reversed(store.attempts(run_id).items()):
            if layout.CHECKPOINT in kinds:
                path = layout.attempt_file(run_id, attempt, layout.CHECKPOINT)
                return row, store.load(path, lambda content: parse_tensors(content)["weights"]["final"])
    return row, None


def _of_network(config: RunConfig, row: Row, weights: Weights, options: Options) -> str | None:
    dataset, info = config.dataset_spec, describe(config.dataset_spec, options.data)
    is_at_hand = not is_downloaded(dataset, options.data) or images_at_hand(dataset, options)
    data = load_data(config, options, CPU) if is_at_hand else None
    if data and row and data.fingerprint != row["fingerprint"]:
        return None
    network = build_network(config, CPU, info)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        return "it does not fit the weights of"
    if not data or row.get("test_loss") is None:
        return None
    run = sweep_run(config, [], lambda _: weights, data.train, data.test, info=info)
    network, few = run.network(), run.test.first(FEW)
    logits, started = predict(run.network(), few), time.perf_counter()
    # In another copy and another batch: this fails for noise in evaluation mode, and for statistics of the batch.
    again = predict(network, run.test.first(2 * FEW))[:FEW]
    seconds = (time.perf_counter() - started) * len(run.test) / (2 * FEW)
    if len(run.test) <= FEW or seconds > MOST_SECONDS or not torch.allclose(logits, again, rtol=1e-4, atol=1e-4):
        return None
    loss, tolerance = run.test_scores.losses.mean().item(), 1e-3 if row["device"] == device_name(CPU) else 1e-2
    if math.isclose(loss, row["test_loss"], rel_tol=tolerance, abs_tol=1e-5):
        return None
    return f"its test loss is {loss:.4g}, not {row['test_loss']:.4g}, with the weights of"
