"""Is a node fit for this job? Each is checked before training, and again by every trial, for nodes that join later."""

import os
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.identity import first_difference
from orchestrator.plan import fingerprints_here
from worker import parts
from worker.config import Dataset, Options
from worker.errors import InputError, StoreError
from worker.store import Store, layout

Node = dict[str, Any]  # as `ray.nodes()` gives them


@dataclass(frozen=True)
class Needs:
    device: str  # "GPU" or "CPU"
    code: dict[str, str]  # of `worker`, which makes the numbers
    torch_version: str
    runs_per_device: int = 1


def check_here(needs: Needs, options: Options, gpus: int) -> None:
    if name := _first_difference_when_loaded(tuple(needs.code.items())):
        raise InputError(
            f"its gensweep differs from the driver's, in {name}; run `ray up` again to update it, or if the file was "
            "edited during the sweep, launch again."
        )
    if torch.__version__ != needs.torch_version:
        raise InputError(f"it has torch {torch.__version__}, not {needs.torch_version}; install the driver's there.")
    parts.admit(options.parts)
    for part in options.parts:
        parts.load(part.digest)  # which fails if the node lacks a library that it imports
    store = Store(options.store)
    if not store.exists(layout.lease_file(options.launch)):
        raise StoreError(
            f"its {store.location} is not the store that the driver sees; mount the same folder there, or give a "
            "--store that every node reaches."
        )
    probe = f"{layout.LEASES}/{secrets.token_hex(8)}.probe"
    store.write(probe, b"")
    store.delete(probe)
    if needs.device == "GPU" and not os.environ.get("GENSWEEP_PRETEND_GPUS"):
        _check_gpus(gpus)


def check_nodes(nodes: list[Node], needs: Needs, options: Options, datasets: list[Dataset]) -> dict[str, str]:
    """The fingerprints of the images, which all nodes share. Every node that is unfit is named in one InputError."""
    # A process that has touched all of a node's GPUs must not go on to be a trial's.
    examine = ray.remote(num_cpus=0, max_retries=0, max_calls=int(needs.device == "GPU"))(_examine)
    tasks = [
        examine.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            needs, options, datasets, int(node["Resources"].get("GPU", 0))
        )
        for node in nodes
    ]
    found: dict[str, dict[str, str]] = {}
    problems = []
    for node, task in zip(nodes, tasks, strict=True):
        try:
            answer = ray.get(task)
        except ray.exceptions.RayError as error:
            if not any(n["Alive"] and n["NodeID"] == node["NodeID"] for n in ray.nodes()):
                continue
            cause = str(error).strip().splitlines()[-1]
            answer = f"it cannot run this gensweep ({cause}); run `ray up` again, or install this checkout there."
        if isinstance(answer, str):
            problems.append(f"Node {node_name(node)}: {answer}")
            continue
        first, images = next(iter(found.items()), (None, answer))
        if answer != images:
            problems.append(f"Node {node_name(node)}: its images differ from those of {first}; copy the same --data.")
        found[node_name(node)] = answer
    if problems:
        raise InputError("\n".join(problems))
    return next(iter(found.values())) if found else fingerprints_here(datasets, options)


def node_name(node: Node) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeName']})"


@cache
def _first_difference_when_loaded(code: tuple[tuple[str, str], ...]) -> str | None:
    """Once a process: a later edit does not change the code that it has loaded."""
    return first_difference(dict(code))


def _examine(needs: Needs, options: Options, datasets: list[Dataset], gpus: int) -> dict[str, str] | str:
    try:
        check_here(needs, options, gpus)
        return fingerprints_here(datasets, options)
    except (InputError, StoreError) as error:
        return str(error)


def _check_gpus(count: int) -> None:
    for index in range(count):
        try:
            ones = torch.ones(1, 1, 8, 8, device=f"cuda:{index}")
            (torch.conv2d(ones, ones) @ ones[..., :1, :1]).item()
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"it offers a GPU that torch cannot use ({str(error).strip().splitlines()[0]}); check `nvidia-smi` "
                "and the driver there, or start its Ray with --num-gpus=0."
            ) from error
