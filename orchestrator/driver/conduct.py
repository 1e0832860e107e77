"""From orders to trials: plan, reach Ray, check the nodes, tune."""

import torch

from orchestrator.driver.capacity import Capacity
from orchestrator.driver.channel import Channel, Orders
from orchestrator.driver.checks import Needs, check_nodes
from orchestrator.driver.connection import connect
from orchestrator.driver.trials import run_trials
from orchestrator.identity import code_here
from orchestrator.plan import fingerprints_here, make_plan
from orchestrator.view.wording import counted


def conduct(orders: Orders, channel: Channel) -> None:
    job, plan = orders.job, make_plan(orders.job)
    if not plan.missing:
        plan.begin(fingerprints_here(plan.datasets, job.options))
        return
    place = connect(orders.cluster.address if orders.cluster else None)
    capacity = Capacity(orders.cluster, channel.say)
    code = {name: digest for name, digest in code_here().items() if name.startswith("worker/")}
    device = capacity.choose_device(job.device)
    needs = Needs(device, code, str(torch.__version__), job.runs_per_gpu if device == "GPU" else 1)
    if needs.device == "CPU":
        plan.refuse_weeks_without_gpu()
    nodes = capacity.nodes(needs.device)
    spread = f" on {counted(len(nodes), 'node')}" if orders.cluster else ""
    each = "one trial" if needs.runs_per_device == 1 else f"{needs.runs_per_device} trials"
    channel.say(f"Running on {place}: {capacity.describe(needs.device, nodes)}{spread}, {each} each.")
    capacity.report_changes(needs.device, is_idle=False)
    options = plan.begin(check_nodes(nodes, needs, job.options, plan.datasets))
    run_trials(plan.missing, options, needs, capacity, str(channel.folder))
