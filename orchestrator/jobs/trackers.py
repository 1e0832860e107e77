"""Which trackers a command names, and whether their libraries are installed."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.records import Cluster

# Each tracker is named as its module and as its extra in pyproject.toml, which has these packages.
EXTRAS = {"tensorboard": "tensorboard", "wandb": "wandb", "mlflow": "mlflow-skinny alembic sqlalchemy"}


@dataclass(frozen=True)
class Logging:
    trackers: tuple[str, ...] = ()
    folder: str = "~"  # where the libraries keep their files: the command's own folder, or the home on a head


def choose_trackers(names: Sequence[str], cluster: Cluster | None = None) -> Logging:
    trackers = tuple(dict.fromkeys(name.strip().lower() for word in names for name in word.split(",")))
    if unknown := [name for name in trackers if name not in EXTRAS]:
        raise InputError(f"--log knows no tracker {unknown[0]!r}; give tensorboard, wandb or mlflow.")
    if not trackers or (cluster and not cluster.address):  # the head logs, and so checks
        return Logging(trackers)
    require_extras(trackers)
    return Logging(trackers, os.getcwd())


def require_extras(trackers: Sequence[str]) -> None:
    if missing := [name for name in trackers if not _is_installed(name)]:
        packages = " ".join(EXTRAS[name] for name in missing)
        raise InputError(
            f"--log {missing[0]} needs a library that {os.uname().nodename} lacks; install it there with "
            f"`{shlex.quote(sys.executable)} -m pip install {packages}`."
        )


def _is_installed(module: str) -> bool:
    try:
        spec = find_spec(module)
    except ImportError:
        return False
    return bool(spec and spec.origin)  # a folder of logs named wandb has no origin
