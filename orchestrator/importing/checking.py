"""Load every checkpoint into its network before anything is written, and name each run by what it holds."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.analysis.wording import first_few
from gensweep.errors import InputError
from gensweep.orchestrator.importing.manifest import Manifest, ManifestRow
from gensweep.worker.config import MEASURING_SLOTS, RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo, Targets
from gensweep.worker.data.loading import task_of
from gensweep.worker.imported import ImportedRun, config_of, is_argument
from gensweep.worker.inputs import copy_of, outputs_of
from gensweep.worker.networks import CPU, build_network
from gensweep.worker.networks.checkpoints import load_checkpoint
from gensweep.worker.task_checks import check_task
from gensweep.worker.tracebacks import describe_error
from gensweep.worker.training.rebuilding import lost_in_rebuilding

ROWS_SHOWN = 8

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class CheckedRun:
    run: ImportedRun
    row: ManifestRow
    digests: dict[str, str]  # of its weights, by moment


def check_rows(manifest: Manifest, data: str | None, say: Callable[[str], None]) -> list[CheckedRun]:
    """The manifest's runs. If any checkpoint is bad, the error names all that are."""
    checked = []
    faults: dict[str, set[int]] = defaultdict(set)  # the rows with each, since a fault in the code is in all
    tried: set[RunConfig] = set()
    for row in manifest.rows:
        config = config_of(row.settings)
        info = describe(config.dataset_spec, data, as_is=True)
        digests = {}
        for moment, address in files_of(row).items():
            try:
                network = load_network(config, info, address, manifest.path.parent)
            except InputError as error:
                faults[str(error)].add(row.number)
                continue
            digests[moment] = digest_of(network.state_dict())
            if (kind := replace(config, seed=0)) not in tried:
                _try_network(network, config, info)
                tried.add(kind)
        if "final" in digests:
            files = {"checkpoint": row.checkpoint, "initial": row.initial}
            name = run_id(digests, row.settings)
            run = ImportedRun.from_entry({"run_id": name, "group": row.group, "settings": row.settings, **files})
            checked.append(CheckedRun(run, row, digests))
    if faults:
        lines = [
            f"{'Row' if len(rows) == 1 else 'Rows'} {first_few(map(str, sorted(rows)), ROWS_SHOWN)}: {fault}"
            for fault, rows in faults.items()
        ]
        raise InputError("\n".join([f"Nothing was imported, because of these rows of {manifest.path.name}.", *lines]))
    return _without_copies(checked, say)


def files_of(row: ManifestRow) -> dict[str, str]:
    return {"final": row.checkpoint, "initial": row.initial} if row.initial else {"final": row.checkpoint}


def load_network(config: RunConfig, info: DatasetInfo, address: str, folder: Path) -> nn.Module:
    network = build_network(config, CPU, info)
    load_checkpoint(network, address, folder)
    return network.eval()


def digest_of(weights: Mapping[str, Any]) -> str:
    """Of a network's own state dict, so that a file's format, prefixes and other contents do not count."""
    digest = hashlib.sha256()
    for name, value in sorted(weights.items()):
        if isinstance(value, Tensor):
            digest.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
            digest.update(value.to_dense().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            digest.update(f"{name} {value!r}".encode())
    return digest.hexdigest()


def run_id(digests: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    """A plugin counts by its code, whatever its file is called, and an empty cell is as good as no column."""
    named = {slot for slot in MEASURING_SLOTS if f"{slot}.code" in settings}
    counting = {
        key: value for key, value in settings.items() if key not in named and (value is not None or is_argument(key))
    }
    return hashlib.sha256(json.dumps([digests, counting], sort_keys=True).encode()).hexdigest()[:16]


def _try_network(network: nn.Module, config: RunConfig, info: DatasetInfo) -> None:
    """On a few examples: does the loss take its outputs, and do its weights say all that it computes?"""
    assert info.sample is not None
    if info.targets is Targets.NUMBERS and config.loss == "cross_entropy":
        raise InputError(
            f"The loss cross_entropy needs classes or their probabilities, and the targets of {config.dataset} are "
            "other floats; give --loss mse, or your own, or give the classes as whole numbers."
        )
    examples = Examples(*info.sample, task=task_of(config, info))
    inputs, targets = examples.plain_batch(torch.arange(len(examples)))
    try:
        with torch.no_grad():
            check_task(examples.task, inputs, outputs_of(network, copy_of(inputs)), targets)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The network {config.model} with the loss {config.loss} raised {describe_error(error)}; mend it."
        ) from error
    if lost := lost_in_rebuilding(replace(config, seed=config.seed + 1), network, examples, info):
        raise InputError(lost)


def _without_copies(checked: list[CheckedRun], say: Callable[[str], None]) -> list[CheckedRun]:
    """A run may stand in several groups, but only once in each."""
    kept: dict[tuple[str, str], CheckedRun] = {}
    networks: dict[tuple[str, RunConfig, str], CheckedRun] = {}
    for each in checked:
        run, number = each.run, each.row.number
        first = networks.setdefault((run.group, replace(run.config, seed=0), each.digests["final"]), each)
        if (same := kept.setdefault((run.group, run.run_id), each)) is not each:
            say(f"Row {number} has the weights and settings of row {same.row.number}, and counts only once.")
        elif first is not each:
            say(f"Warning: row {number} has the very weights of row {first.row.number}; is its checkpoint right?")
    return list(kept.values())
