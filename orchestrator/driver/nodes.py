"""Ray's nodes: their names, and tasks that run on a chosen one."""

import shutil
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gensweep.errors import InputError

Node = dict[str, Any]  # as `ray.nodes()` gives them
HEAD = "node:__internal_head__"  # a resource that only the head has


def live_nodes() -> dict[str, Node]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def is_head(node: Node) -> bool:
    return HEAD in node["Resources"]


def node_name(node: Node) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeName']})"


def start_on(node: Node, task: Callable[[], Any], ends_process: bool) -> ray.ObjectRef:
    """It reserves nothing. The second try tells a process that crashes from a node that is dying."""

    def call() -> Any:
        return task()

    remote = ray.remote(num_cpus=0, max_retries=1, max_calls=int(ends_process))(call)
    return remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()


def answer_of(task: ray.ObjectRef) -> Any:
    """What it returned, or an InputError if its node could not run it."""
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        return InputError(f"it cannot run this gensweep ({cause}); run `ray up` again, or install this checkout there.")


def refuse_unusable_cards(nodes: list[Node]) -> None:
    """Ray may not count a card whose driver is broken, and the sweep must not go to the CPU for that unasked."""

    def why_unusable() -> str | None:
        if shutil.which("nvidia-smi"):  # other nodes are spared the loading of torch
            from gensweep.worker.gpu_support import check_gpu

            try:
                check_gpu()
            except InputError as error:
                return str(error)
        return None

    answers = map(answer_of, [start_on(node, why_unusable, ends_process=True) for node in nodes])
    found = [f"Node {node_name(node)}: {why}" for node, why in zip(nodes, answers, strict=True) if isinstance(why, str)]
    if found:
        raise InputError("\n".join([*found, "No node offers a GPU; --device cpu goes on without one."]))
