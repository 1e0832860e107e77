"""Which cluster is meant. Only flags and files on this machine are consulted: no address is ever tried."""

import json
import os
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gensweep.errors import InputError

CLUSTER_FILE, AWS_FILE = Path("cluster.yaml"), Path("cluster-aws.yaml")
OUR_MOUNT = "~/gensweep/worker"  # tells gensweep's cluster files from the user's others
OR_HERE = "or train on this machine with --address local"
Config = dict[str, Any]


@dataclass(frozen=True)
class Cluster:
    address: str | None = None  # of its Ray, if this machine is part of it; otherwise its head is reached by SSH
    config: Config = field(default_factory=dict)  # its cluster file, if `ray up` started it
    is_slurms: bool = False  # started by this command, across its Slurm job

    @property
    def is_foreign(self) -> bool:
        """Started by other means, such as KubeRay, so nothing tells what its autoscaler can bring, or if it has one."""
        return not (self.config or self.is_slurms)

    def store_for(self, sweep: str) -> str | None:
        if not (folder := self.config.get("provider", {}).get("store")):
            return None
        if folder.startswith(("/SHARED/FOLDER", "s3://BUCKET")) or not (folder.startswith("/") or "://" in folder):
            raise InputError(
                f"The cluster file's store is {folder}; make it an absolute path or s3:// address that all machines "
                "reach, or give --store."
            )
        path, mark, query = folder.partition("?")
        return f"{path.rstrip('/')}/{sweep}{mark}{query}"


def find_cluster(address: str | None = None, file: Path | None = None) -> Cluster | None:
    """None means this machine alone. A cluster that is expected, but not known to be up, is an error."""
    if file and address:
        raise InputError("--cluster and --address both say where to run; give one of them.")
    if file:
        config = _read(file)
        if word := _placeholder(config):
            raise InputError(f"{file} still says {word}; fill in the fields marked CHANGE, then run `ray up {file}`.")
        return Cluster(config=config)
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    own_config = _read_record(Path.home() / "ray_bootstrap_config.yaml")  # `ray up` leaves it on the head
    if address in (None, "", "auto"):  # `ray start` writes this file, and `ray stop` removes it
        address = _own_text(ray_folder() / "ray_current_cluster").strip() or address
    if address == "auto":
        raise InputError(f"The cluster is down: no Ray is running on {socket.gethostname()}; run `ray up`, {OR_HERE}.")
    if address:
        return Cluster(address, own_config)
    edited = _edited_files()
    # A cloud's file says nothing of whether it was started, but `ray up` keeps a record of each that it saw.
    for config in [*filter(_is_lab, edited.values()), *_configs_that_ray_up_saw()]:
        if _is_ours(config) and _was_started(config):
            return Cluster(config=config)
    for file, config in (edited or {CLUSTER_FILE: own_config}).items():
        if _is_ours(config):
            raise InputError(
                f"The cluster {config.get('cluster_name')} is down, as far as this machine knows; run `ray up {file}`, "
                f"or add --cluster {file} if its head is up after all, {OR_HERE}."
            )
    return None


def _edited_files() -> dict[Path, Config]:
    found = {}
    for file in (CLUSTER_FILE, AWS_FILE):
        with suppress(OSError):
            if OUR_MOUNT.encode() in file.read_bytes() and not _placeholder(config := _read(file)):
                found[file] = config
    return found


def _placeholder(config: Config) -> str | None:
    """One that must be filled in before there can be a head."""
    return next((word for word in ("HEAD_ADDRESS", "IMAGE_ID") if f'"{word}"' in json.dumps(config, default=str)), None)


def _read(file: Path) -> Config:
    try:
        config = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {file} ({' '.join(str(error).split())}); mend it, {OR_HERE}.") from error
    if not isinstance(config, dict) or not isinstance(config.get("provider"), dict):
        raise InputError(f"{file} is not a Ray cluster file: it has no `provider`; mend it, {OR_HERE}.")
    return config


def _own_text(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.stat().st_uid == os.getuid():  # anyone can write to the temporary folder, and a record names a host
            return path.read_text()
    return ""


def _read_record(path: Path) -> Config:
    with suppress(ValueError, TypeError):
        return {**json.loads(_own_text(path))}
    return {}


def _configs_that_ray_up_saw() -> list[Config]:
    records = {path: _read_record(path).get("config") for path in Path(tempfile.gettempdir()).glob("ray-config-*")}
    newest_first = sorted(filter(records.get, records), key=os.path.getmtime, reverse=True)
    configs = [records[path] or {} for path in newest_first]
    return sorted(configs, key=_is_lab, reverse=True)  # a cloud's record outlasts its `ray down`, so it comes last


def _is_ours(config: Config) -> bool:
    return OUR_MOUNT in (config.get("file_mounts") or {})


def _is_lab(config: Config) -> bool:
    return config.get("provider", {}).get("type") == "local"


def _was_started(config: Config) -> bool:
    if not _is_lab(config):
        return True  # only the cloud knows more
    nodes = _read_record(ray_folder() / f"cluster-{config.get('cluster_name', 'default')}.state")
    return nodes.get(config["provider"].get("head_ip"), {}).get("state") == "running"


def ray_folder() -> Path:
    """Where Ray keeps its records and sockets. It heeds TMPDIR on Linux only, and every Mac sets one."""
    heeded = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    return Path(os.environ.get("RAY_TMPDIR") or heeded or "/tmp", "ray")
