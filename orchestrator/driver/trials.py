"""The missing runs as the trials of a fresh Ray Tuner."""

import os
from functools import partial

import ray
import torch
from ray import tune

from orchestrator.driver.capacity import Capacity
from orchestrator.driver.checks import Needs, check_here
from orchestrator.driver.watcher import Halt, Watcher
from worker.config import Options, Run
from worker.errors import InputError, StoreError
from worker.run import execute
from worker.store.heartbeat import patiently


def run_trials(runs: list[Run], options: Options, needs: Needs, capacity: Capacity, scratch: str) -> None:
    """Return when every run has ended or failed. What would fail all of them is raised at once."""
    trial = tune.with_parameters(_trial, runs={run.run_id: run for run in runs}, options=options, needs=needs)
    share = (10_000 // needs.runs_per_device) / 10_000  # Ray counts in ten-thousandths, and must not round up
    tuner = tune.Tuner(
        tune.with_resources(trial, {needs.device: share}),
        # A grid keeps many trials pending, in this order, so that an autoscaler sees the demand.
        param_space={"run_id": tune.grid_search([run.run_id for run in runs])},
        # A fresh process costs seconds, but is the one sure way to get a GPU's memory back.
        tune_config=tune.TuneConfig(reuse_actors=needs.device == "CPU"),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=scratch,
            verbose=0,
            callbacks=[Watcher(options, needs.device, capacity, len(runs))],
            failure_config=tune.FailureConfig(max_failures=-1),  # the watcher sets each run's limit
        ),
    )
    try:
        tuner.fit()
    except Halt as halt:
        if halt.args:
            raise halt.args[0] from None


def _trial(config: dict[str, str], runs: dict[str, Run], options: Options, needs: Needs) -> None:
    if needs.device == "CPU":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    tune.report({"node": ray.get_runtime_context().get_node_id()})
    try:
        patiently(partial(check_here, needs, options, gpus=1), options.patience)
        execute(runs[config["run_id"]], options)
    except (InputError, StoreError) as error:
        tune.report({"halt": str(error), "is_input": isinstance(error, InputError)})
