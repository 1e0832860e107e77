"""Run a job's missing runs as the trials of a fresh Ray Tuner."""

import os
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import ray
import torch
from ray import tune

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.driver.checks import Unfit, check_node, reaches_store
from gensweep.orchestrator.driver.connection import connect
from gensweep.orchestrator.driver.health import NodeHealth
from gensweep.orchestrator.driver.mps import join_mps, require_mps
from gensweep.orchestrator.driver.nodes import refuse_unusable_cards
from gensweep.orchestrator.driver.placement import Placement
from gensweep.orchestrator.driver.resources import Resources, resource_of, share_of
from gensweep.orchestrator.driver.watcher import StopTuner, Watcher
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import fingerprints_here, make_plan
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Options, Run
from gensweep.worker.execution.measuring import MeasureFailed
from gensweep.worker.gpu_support import visible_uuid
from gensweep.worker.run import execute
from gensweep.worker.store.heartbeat import retry


def run_job(job: Job, channel: Channel) -> None:
    """Plan, reach Ray, check the nodes, and tune."""
    plan = retry(partial(make_plan, job), job.options.patience)
    if not plan.missing:
        plan.begin(fingerprints_here(plan.datasets, job.options))
        return
    place = connect(job.cluster.address if job.cluster else None)
    resources = Resources(job.cluster, channel.say)
    options = _for_trials(job.options, resources.choose_device(job.options.device).lower())
    plan, device = replace(plan, job=replace(job, options=options)), resource_of(options)
    retry(lambda: plan.job.store, options.patience)  # the new job opens it again, which for a bucket is a request
    nodes = resources.nodes(device)
    if options.device == "cpu":
        if job.cluster and job.options.device == "auto":
            refuse_unusable_cards(nodes)
        plan.refuse_weeks_without_gpu()
    spread = f" on {counted(len(nodes), 'node')}" if job.cluster else ""
    each = "one trial" if options.runs_per_gpu == 1 else f"{options.runs_per_gpu} trials"
    channel.say(f"Running on {place}: {resources.describe(device, nodes)}{spread}, {each} each.")
    if job.options.runs_per_gpu > 1:
        channel.say(_describe_sharing(options))
    resources.report_changes(device)
    plan.fetch_images(channel.say, for_cluster=bool(job.cluster))
    health = NodeHealth(plan, resources)
    _run_trials(plan.missing, plan.begin(health.check_all()), health, str(channel.folder))


def _for_trials(options: Options, device: str) -> Options:
    """The options with the device settled, and with the software that each node is checked against."""
    code = {name: digest for name, digest in code_here().items() if name.startswith("worker/")}
    options = replace(options, device=device, worker_code=code, torch_version=str(torch.__version__))
    return options if device == "gpu" else replace(options, runs_per_gpu=1, mps=False)


def _describe_sharing(options: Options) -> str:
    if options.device == "cpu":
        return "The runs have no GPU, so --runs-per-gpu and --mps change nothing."
    if options.mps:
        return "The runs on a GPU compute at once, under an MPS daemon of this launch's own."
    return "The runs on a GPU take turns, so expect no more epochs an hour than from one; --mps lets them overlap."


def _run_trials(runs: list[Run], options: Options, health: NodeHealth, scratch: str) -> None:
    """Return when every run has ended or failed. What would fail all of them is raised at once."""
    trial = tune.with_parameters(_trial, runs={run.run_id: run for run in runs}, options=options)
    Placement.avoid(health.unfit)
    tuner = tune.Tuner(
        tune.with_resources(trial, Placement([{resource_of(options): share_of(options)}])),
        # A grid keeps many trials pending, in this order, so that an autoscaler sees the demand.
        param_space={"run_id": tune.grid_search([run.run_id for run in runs])},
        # A fresh process costs seconds, but is the one sure way to get a GPU's memory back.
        tune_config=tune.TuneConfig(reuse_actors=options.device == "cpu"),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=scratch,
            verbose=0,
            callbacks=[Watcher(options, health, len(runs))],
            failure_config=tune.FailureConfig(max_failures=-1),  # the watcher sets each run's limit
        ),
    )
    try:
        # Only to count callbacks for its usage statistics, Tune would import MLflow and W&B, which is slow and litters.
        with patch("ray.air._internal.usage.tag_callbacks"):
            tuner.fit()
    except StopTuner as stop:
        if stop.args:
            raise stop.args[0] from None


def _trial(config: dict[str, str], runs: dict[str, Run], options: Options) -> None:
    """On an unfit node it says why, and then raises, so that Tune starts it again elsewhere."""
    if options.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    run, node = runs[config["run_id"]], ray.get_runtime_context().get_node_id()
    if unfit := _why_unfit(run, options):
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


def _why_unfit(run: Run, options: Options) -> Unfit | None:
    if options.mps:  # before the examination, which starts CUDA
        try:
            require_mps()
            join_mps(options.launch, visible_uuid())
        except InputError as error:
            return error
    found = check_node(options, [run.config.dataset_spec], gpus=1)
    return None if isinstance(found, dict) else found
