"""From orders to trials: plan, reach Ray, check the nodes, tune."""

from dataclasses import replace
from functools import partial

import torch

from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.driver.channel import Channel, Orders
from gensweep.orchestrator.driver.checks import Needs
from gensweep.orchestrator.driver.connection import connect
from gensweep.orchestrator.driver.health import NodeHealth
from gensweep.orchestrator.driver.nodes import refuse_unusable_cards
from gensweep.orchestrator.driver.resources import Resources
from gensweep.orchestrator.driver.trials import run_trials
from gensweep.orchestrator.jobs.plan import fingerprints_here, make_plan
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.store.heartbeat import retry


def conduct(orders: Orders, channel: Channel) -> None:
    job = orders.job
    plan = retry(partial(make_plan, job), job.options.patience)
    if not plan.missing:
        plan.begin(fingerprints_here(plan.datasets, job.options))
        return
    place = connect(orders.cluster.address if orders.cluster else None)
    resources = Resources(orders.cluster, channel.say)
    code = {name: digest for name, digest in code_here().items() if name.startswith("worker/")}
    device = resources.choose_device(job.device)
    needs = Needs(device, code, str(torch.__version__))
    if device == "GPU":
        needs = replace(needs, runs_per_device=job.runs_per_gpu, mps=job.mps)
    nodes = resources.nodes(needs.device)
    if needs.device == "CPU":
        if orders.cluster and job.device == "auto":
            refuse_unusable_cards(nodes)
        plan.refuse_weeks_without_gpu()
    spread = f" on {counted(len(nodes), 'node')}" if orders.cluster else ""
    each = "one trial" if needs.runs_per_device == 1 else f"{needs.runs_per_device} trials"
    channel.say(f"Running on {place}: {resources.describe(needs.device, nodes)}{spread}, {each} each.")
    if job.runs_per_gpu > 1:
        channel.say(_sharing(needs))
    resources.report_changes(needs.device)
    plan.fetch_images(channel.say, for_cluster=bool(orders.cluster))
    health = NodeHealth(plan, needs, resources)
    options = plan.begin(health.check_all())
    run_trials(plan.missing, options, needs, health, str(channel.folder))


def _sharing(needs: Needs) -> str:
    if needs.device == "CPU":
        return "The runs have no GPU, so --runs-per-gpu and --mps change nothing."
    if needs.mps:
        return "The runs on a GPU compute at once, under an MPS daemon of this launch's own."
    return "The runs on a GPU take turns, so expect no more epochs an hour than from one; --mps lets them overlap."
