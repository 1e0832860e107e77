"""Is this node fit for the job? The driver has each node examined, and every trial looks again before it begins."""

import os
import secrets
from dataclasses import replace
from functools import cache, partial

import torch

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.cluster.identity import first_difference
from gensweep.orchestrator.driver.mps import require_mps
from gensweep.orchestrator.jobs.plan import fingerprints_here
from gensweep.worker import plugins
from gensweep.worker.config import DatasetSpec, Options
from gensweep.worker.gpu_support import check_gpu
from gensweep.worker.store import Store, layout
from gensweep.worker.store.heartbeat import retry

PATIENCE = 15  # seconds; a node whose store fails for longer is set aside, so that no run waits on it

Fingerprints = dict[str, str]  # by data set
Unfit = InputError | StoreError


class OtherStore(StoreError):
    """The node does not see the launch's lease, which NFS may hide for a minute."""


def check_node(options: Options, datasets: list[DatasetSpec], gpus: int) -> Fingerprints | Unfit:
    """The fingerprints of this node's images, or why it is unfit."""
    options = replace(options, patience=min(options.patience, PATIENCE))
    try:
        retry(partial(check_setup, options, gpus), options.patience)
        found = fingerprints_here(datasets, options)
    except (InputError, StoreError) as error:
        return error
    return other_images(found, options.fingerprints) or found


def check_setup(options: Options, gpus: int) -> None:
    if name := _first_difference_when_loaded(tuple(options.worker_code.items())):
        raise InputError(
            f"its gensweep differs from the driver's, in {name}; run `ray up` again to update it, or if the file was "
            "edited during the sweep, launch again."
        )
    if torch.__version__ != options.torch_version:
        raise InputError(f"it has torch {torch.__version__}, not {options.torch_version}; install the driver's there.")
    plugins.admit(options.plugins)
    for plugin in options.plugins:
        plugins.load(plugin.digest)  # which fails if the node lacks a library that it imports
    check_store(options)
    if options.mps:
        require_mps()
    if options.device == "gpu" and gpus and not os.environ.get("GENSWEEP_PRETEND_GPUS"):
        _check_gpus(gpus)


def check_store(options: Options) -> None:
    store = Store(options.store)
    if not store.exists(layout.lease_file(options.launch)):
        raise OtherStore(
            f"its {store.location} is not the store that the driver sees; mount the same folder there, or give a "
            "--store that every node reaches."
        )
    probe = f"{layout.LEASES}/{secrets.token_hex(8)}.probe"
    store.write(probe, b"")
    store.delete(probe)


def reaches_store(options: Options) -> bool:
    try:
        retry(partial(check_store, options), min(options.patience, PATIENCE))
    except StoreError:
        return False
    return True


def other_images(found: Fingerprints, wanted: Fingerprints) -> InputError | None:
    for dataset, fingerprint in found.items():
        if wanted.get(dataset, fingerprint) != fingerprint:
            return InputError(
                f"its {dataset} images differ from the sweep's (fingerprint {fingerprint}, not {wanted[dataset]}); "
                "copy the same --data there."
            )
    return None


@cache
def _first_difference_when_loaded(code: tuple[tuple[str, str], ...]) -> str | None:
    """Once a process: a later edit does not change the code that it has loaded."""
    return first_difference(dict(code))


def _check_gpus(count: int) -> None:
    check_gpu()
    for index in range(count):
        try:
            ones = torch.ones(1, 1, 8, 8, device=f"cuda:{index}")
            (torch.conv2d(ones, ones) @ ones[..., :1, :1]).item()
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"it offers a GPU that torch cannot use ({str(error).strip().splitlines()[0]}); check `nvidia-smi` "
                "and the driver there, or start its Ray with --num-gpus=0."
            ) from error
