"""The missing runs as the trials of a fresh Ray Tuner."""

import os

import ray
import torch
from ray import tune

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.driver.checks import Needs, Unfit, check_node, reaches_store
from gensweep.orchestrator.driver.health import NodeHealth
from gensweep.orchestrator.driver.mps import join_mps, require_mps
from gensweep.orchestrator.driver.placement import Placement
from gensweep.orchestrator.driver.watcher import StopTuner, Watcher
from gensweep.worker.config import Options, Run
from gensweep.worker.gpu_support import visible_uuid
from gensweep.worker.run import MeasureFailed, execute


def run_trials(runs: list[Run], options: Options, needs: Needs, health: NodeHealth, scratch: str) -> None:
    """Return when every run has ended or failed. What would fail all of them is raised at once."""
    trial = tune.with_parameters(_trial, runs={run.run_id: run for run in runs}, options=options, needs=needs)
    Placement.avoid(health.unfit)
    tuner = tune.Tuner(
        tune.with_resources(trial, Placement([{needs.device: needs.share}])),
        # A grid keeps many trials pending, in this order, so that an autoscaler sees the demand.
        param_space={"run_id": tune.grid_search([run.run_id for run in runs])},
        # A fresh process costs seconds, but is the one sure way to get a GPU's memory back.
        tune_config=tune.TuneConfig(reuse_actors=needs.device == "CPU"),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=scratch,
            verbose=0,
            callbacks=[Watcher(options, health, len(runs))],
            failure_config=tune.FailureConfig(max_failures=-1),  # the watcher sets each run's limit
        ),
    )
    try:
        tuner.fit()
    except StopTuner as stop:
        if stop.args:
            raise stop.args[0] from None


def _trial(config: dict[str, str], runs: dict[str, Run], options: Options, needs: Needs) -> None:
    """On an unfit node it says why, and then raises, so that Tune starts it again elsewhere."""
    if needs.device == "CPU":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    run, node = runs[config["run_id"]], ray.get_runtime_context().get_node_id()
    if unfit := _why_unfit(run, options, needs):
        tune.report({"node": node, "unfit": unfit})
        raise unfit
    tune.report({"node": node})
    try:
        execute(run, options)
    except MeasureFailed:
        if options.may_train:  # `measure` tries once, so that a mistake in a new measure is soon told
            raise
    except (InputError, StoreError) as error:
        is_cut_off = isinstance(error, StoreError) and not reaches_store(options)
        tune.report(
            {"node": node, "halt": str(error), "is_input": isinstance(error, InputError), "cut_off": is_cut_off}
        )
        raise


def _why_unfit(run: Run, options: Options, needs: Needs) -> Unfit | None:
    if needs.mps:  # before the examination, which starts CUDA
        try:
            require_mps()
            join_mps(options.launch, visible_uuid())
        except InputError as error:
            return error
    found = check_node(needs, options, [run.config.dataset_spec], gpus=1)
    return None if isinstance(found, dict) else found
