"""Train a network, an epoch at a time, until it converges, diverges or runs out of epochs."""

import math
import time
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.memory import is_out_of_memory
from gensweep.worker.networks import NETWORKS, build_network, count_parameters
from gensweep.worker.networks.unsaved import load_unsaved, unsaved_state
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.tracebacks import describe_error
from gensweep.worker.training.generators import GeneratorWatch
from gensweep.worker.training.graph import use_graph
from gensweep.worker.training.kept_state import KeptState, changed, kept_state, state_beside_checkpoint
from gensweep.worker.training.rebuilding import counted_in_evaluation, lost_in_rebuilding
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.stopping import Floors, check, lowest, milestone_of, state_after
from gensweep.worker.training.storable import unstorable_type

Weights = dict[str, Tensor]


class TrainingFailed(RuntimeError):
    """Says what in the user's code is at fault. If that raised, its cause has the traceback."""


class Trainer:
    def __init__(
        self, config: RunConfig, examples: Examples, info: DatasetInfo | None = None, pruned: Collection[str] = ()
    ) -> None:
        """`pruned` names the weights that `steps.masks` can prune."""
        self.config, self.examples, self.info = config, examples, info
        self._generators = GeneratorWatch()
        self._earlier_notes: list[str] = []  # from before a resume
        self._kept: set[str] = set()  # notes on the loss's and objective's own state
        self._not_in_checkpoint: str | None = None  # the name of something else that changes as it trains
        self._counted: list[str] = []  # known once it has ended
        self.unstorable: str | None = None  # a type in the run's state that no checkpoint can hold
        if model := config.arguments("model").get("code"):
            count_parameters(config, info)  # the first call, which imports it
            self._generators.add(model)  # before the run's own build, which may draw
        for slot in ("loss", "objective"):
            if digest := config.arguments(slot).get("code"):
                plugins.load(digest)  # an import may draw or seed, so it must not happen within an epoch
        self.network = build_network(config, examples.device, info)
        self.steps = Steps(config, self.network, examples, pruned)
        if optimizer := config.arguments("optimizer").get("code"):
            self._generators.add(optimizer)
        use_repeatable_float32()  # whatever the user's code has chosen by now
        self._rebuilt = self._beside_checkpoint()  # what a resumed run would have of it
        self.why_eager = use_graph(self.steps) if examples.device.type == "cuda" else None
        self.state = "running"
        self._floors: Floors = {}  # of the checks before the last
        self._checked: Floors = {}  # the last check
        self.losses: list[float] = []
        self.seconds: list[float] = []
        self.threads: list[list[int]] = []  # as in Course
        self.weights: dict[str, Weights] = {"initial": self.copy_weights()}  # then also "epoch1" and "final"

    @property
    def notes(self) -> list[str]:
        """Why the run's numbers may not be those of its settings alone."""
        return sorted({*self._earlier_notes, *self._generators.notes(), *self.steps.optimizer.notes, *self._kept})

    def train_epoch(self) -> None:
        started, epoch = time.perf_counter(), len(self.losses) + 1
        if not self.threads or self.threads[-1][1] != torch.get_num_threads():
            self.threads = [*self.threads, [epoch, torch.get_num_threads()]]
        try:
            self.losses.append(self.steps.run_epoch(epoch))
            self._note_kept_state()
            self.state = self._check(epoch)
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error) or not self.config.own:
                raise
            raise TrainingFailed(f"epoch {epoch} raised {describe_error(error)}") from error
        self.seconds.append(time.perf_counter() - started)
        self.weights["final"] = self.copy_weights()
        self.weights.setdefault("epoch1", self.weights["final"])
        self.require_rebuildable()

    def require_rebuildable(self) -> None:
        """Once it has ended, a user's network must be the one that its state_dict gives."""
        if self.state in ("converged", "max_epochs") and self.config.model not in NETWORKS:
            before = unsaved_state(self.network)
            if sentence := lost_in_rebuilding(self.config, self.network, self.steps.examples, self.info):
                raise TrainingFailed(sentence)
            self._counted = counted_in_evaluation(self.network, self.examples)
            load_unsaved(self.network, before, self.examples.device)  # a longer run would not have had those passes

    def progress(self) -> dict[str, Any]:
        """A checkpoint without what only further training needs."""
        return {
            "state": self.state,
            "losses": list(self.losses),
            "seconds": list(self.seconds),
            "weights": dict(self.weights),
            "notes": self.notes,
            "threads": self.threads,
            "floors": self._floors,
            "checked": self._checked,
            "not_in_checkpoint": self._not_in_checkpoint,
            "obstacle": self._obstacle(),
        }

    def checkpoint(self) -> dict[str, Any] | None:
        """A copy, on the CPU, of all that `resume` needs, if it can be stored. Further training leaves it as it is."""
        if self.unstorable:
            return None
        is_touched_by_user = self.config.model not in NETWORKS or self.config.objective
        checkpoint = self.progress() | {
            "optimizer": self.steps.optimizer.saved(),
            "unsaved": unsaved_state(self.network) if is_touched_by_user else {},
        }
        if self.config.own:
            self.unstorable = unstorable_type([checkpoint["optimizer"], checkpoint["unsaved"]])
        return None if self.unstorable else checkpoint

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self.state, self.weights = checkpoint["state"], dict(checkpoint["weights"])
        self.losses, self.seconds = list(checkpoint["losses"]), list(checkpoint["seconds"])
        self.network.load_state_dict(self.weights["final"])
        # An older checkpoint has none of these.
        load_unsaved(self.network, checkpoint.get("unsaved", {}), self.examples.device)
        self._earlier_notes = checkpoint.get("notes", [])
        self._not_in_checkpoint = checkpoint.get("not_in_checkpoint")
        self._floors, self._checked = checkpoint.get("floors", {}), checkpoint.get("checked", {})
        self.threads = [list(change) for change in checkpoint.get("threads", [])]
        self.steps.optimizer.restore(checkpoint["optimizer"])
        self._rebuilt = self._beside_checkpoint()

    def copy_weights(self) -> Weights:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.network.state_dict().items()}

    def _beside_checkpoint(self) -> KeptState:
        return state_beside_checkpoint(self.config, self.network, self.steps.optimizer.torch_optimizers)

    def _note_kept_state(self) -> None:
        self._kept |= {
            f"{name} changes as it trains, and is neither reset for each run nor in a checkpoint, so its numbers may "
            "depend on the runs before it; keep counts on the network, and draw from torch.*, np.random.* or random.*"
            for name in changed(self.steps.first_kept_state or {}, kept_state(self.config))
        }
        if not self._not_in_checkpoint:
            self._not_in_checkpoint = min(changed(self._rebuilt, self._beside_checkpoint()), default=None)

    def _check(self, epoch: int) -> str:
        """The run's state after `epoch`."""
        self._floors = self._checked if epoch == 2 else lowest(self._floors, self._checked)
        if not math.isfinite(self.losses[-1]):
            return "diverged"
        self._checked = check(milestone_of(self.config), self.network, self.examples, self.config, epoch)
        return state_after(epoch, self._checked, self.config)

    def _obstacle(self) -> str | None:
        """Why going on from here might not give what an unbroken run does."""
        if self.unstorable:
            return f"no checkpoint can hold the {self.unstorable} in the optimiser's or network's state"
        if self.steps.optimizer.has_scheduler:
            return "the optimiser has a scheduler of its own, which would start again"
        if self._not_in_checkpoint:
            return f"{self._not_in_checkpoint} changes in training, and no checkpoint holds it"
        if self._counted:
            return (
                f"network.{self._counted[0]} changes in evaluation mode too, and so depends on the milestone's checks"
            )
        return "the earlier run's note says that its numbers depend on more than its settings" if self.notes else None
