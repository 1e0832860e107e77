"""Reach a cluster's Ray, or start one that keeps to this machine."""

import logging
import os
import socket
from contextlib import AbstractContextManager
from unittest.mock import patch

import ray

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.own_ray import OBJECT_STORE_BYTES, usable_cores
from gensweep.orchestrator.cluster.records import OR_HERE


def connect(address: str | None) -> str:
    """Returns where the trials will run, in words."""
    if address:
        _join(address)
        return f"the Ray cluster at {address}"
    with without_dashboard():
        ray.init(
            "local",
            include_dashboard=False,
            num_cpus=None if usable_cores() == os.cpu_count() else usable_cores(),  # None heeds a container's quota
            object_store_memory=OBJECT_STORE_BYTES,
            log_to_driver=False,
            logging_level=logging.WARNING,
        )
    return "an embedded Ray on this machine (loopback only)"


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if "/" in host or not (host and port.isdigit()):
        raise InputError(f"The Ray address {address} is not HOST:PORT; give the head's, such as 10.0.0.1:6379.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()  # Ray itself tries for minutes
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"The Ray cluster at {address} is down, or turns this machine away ({' '.join(str(error).split())}); "
            f"start it again, {OR_HERE}."
        ) from error


def without_dashboard() -> AbstractContextManager[object]:
    """Even with the dashboard and usage statistics off, Ray starts a process that calls cloud metadata addresses.

    No setting prevents that (see `UsageStatsHead.run`), so pyproject.toml allows only the Ray that this is tested on.
    """
    return patch("ray._private.node.Node.start_api_server")
