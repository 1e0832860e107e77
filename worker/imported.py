"""A run that was trained elsewhere: what is known of it, and the run as the measures get it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.config import MEASURING_SLOTS, MeasureRequest, Run, RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.measures.trained_run import Reasons, TrainedRun
from gensweep.worker.networks import build_network
from gensweep.worker.store.store import Row

REASONS = Reasons(
    no_losses="it needs each epoch's training loss, which an imported run lacks; `gensweep.measure` takes `losses`",
    no_batch_size="it needs the batch size of training; give the manifest a column `batch_size`, and import again",
    no_retraining="it trains again, which an imported run cannot; `gensweep.measure` takes a function as `retrain`",
    not_finite="the network's loss on the training set is not finite",
)
NO_INITIAL = "it needs the weights before training; name them in the manifest's column `initial`, and import again"


@dataclass(frozen=True, kw_only=True)
class ImportedRun(Run):
    """Its `config` says only how to build and evaluate it. Its hyper-parameters, of any names, are in `settings`."""

    stored_id: str  # from its weights as well as its settings
    settings: dict[str, Any] = field(hash=False)
    checkpoint: str  # as the manifest has it
    initial: str | None = None

    @property
    def run_id(self) -> str:
        return self.stored_id

    @classmethod
    def from_entry(cls, entry: Row, measures: tuple[MeasureRequest, ...] = ()) -> "ImportedRun":
        """From its entry in store.json."""
        files = {"checkpoint": entry["checkpoint"], "initial": entry["initial"]}
        config = config_of(entry["settings"])
        return cls(config, entry["group"], measures, stored_id=entry["run_id"], settings=entry["settings"], **files)

    def entry(self) -> Row:
        files = {"checkpoint": self.checkpoint, "initial": self.initial}
        return {"run_id": self.run_id, "group": self.group, "settings": self.settings, "measures": [], **files}


def config_of(settings: Mapping[str, Any]) -> RunConfig:
    """The data set, model and loss with their arguments, and the seed. No hyper-parameter gets in."""
    own = sorted(pair for pair in settings.items() if is_argument(pair[0]))
    slots = {slot: settings[slot] for slot in MEASURING_SLOTS}
    return RunConfig(**slots, seed=settings["seed"], own=tuple(own))


def is_argument(key: str) -> bool:
    """Whether a setting goes to a plugin, as `model.width` does."""
    slot, dot, _ = key.partition(".")
    return bool(dot) and slot in MEASURING_SLOTS


def imported_run(
    settings: Mapping[str, Any], weights_at: Callable[[str], dict[str, Tensor]], has_initial: bool, data: Data
) -> TrainedRun:
    config, weights_at = config_of(settings), cache(weights_at)

    def network_at(moment: str) -> nn.Module:
        if moment == "initial" and not has_initial:
            raise Undefined(NO_INITIAL)
        if moment not in ("initial", "final"):
            raise Undefined(f"it needs the weights at {moment!r}, which only a sweep keeps")
        network = build_network(config, data.train.device, data.info)
        network.load_state_dict(weights_at(moment))
        return network.eval()

    return TrainedRun(network_at, data.train, data.test, settings=settings, seed=config.seed, reasons=REASONS)
