"""The rows that a finished run leaves in the store."""

import json
import math
import platform
import socket
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version

import torch

from gensweep import __version__
from gensweep.worker.config import Run
from gensweep.worker.device import device_name
from gensweep.worker.measures import TrainedRun
from gensweep.worker.networks import count_parameters
from gensweep.worker.precision import lacks_tf32
from gensweep.worker.store.store import Result, Row
from gensweep.worker.task import Scores
from gensweep.worker.training.trainer import Trainer


def training_result(run: Run, trainer: Trainer, trained: TrainedRun, fingerprint: str) -> Result:
    """The run's row and curve, with no measures, attempt or folder of weights yet."""
    row = {
        **setting_columns(run),
        **final_scores(trained, trainer.state, run.config.confusion_size),
        "fingerprint": fingerprint,
        "epochs": len(trainer.losses),
        "parameters": count_parameters(run.config, trainer.info),
        "train_examples": len(trained.train),
        "test_examples": len(trained.test),
        "device": device_name(trained.train.device),
        "threads": torch.get_num_threads(),
        "host": socket.gethostname(),
        "versions": library_versions(),
        "step_mode": "cuda_graph" if trainer.steps.replay else "eager",
        "note": training_note(trainer),
        "train_seconds": math.fsum(trainer.seconds),
        "finished_at": now(),
    }
    epochs = enumerate(zip(trainer.losses, trainer.seconds, strict=True), start=1)
    curve = [{"epoch": epoch, "loss": loss, "seconds": seconds} for epoch, (loss, seconds) in epochs]
    return {"runs": [row], "curves": curve, "measures": []}


def setting_columns(run: Run) -> Row:
    settings = run.config.settings()
    commonest = {name: settings.get(name) for name in ("model", "optimizer", "lr", "width", "depth", "seed")}
    return commonest | {"dataset": run.config.dataset_spec.key, "group": run.group, "settings": json.dumps(settings)}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def library_versions() -> str:
    libraries = {name: version(name) for name in ("torch", "numpy", "pyarrow")}
    return json.dumps({"gensweep": __version__, "python": platform.python_version(), **libraries})


def training_note(trainer: Trainer) -> str | None:
    notes = trainer.notes
    if trainer.unstorable:
        notes.append(
            f"a checkpoint cannot hold the {trainer.unstorable} in its optimiser's or network's state, so an "
            "interruption makes it start over; keep only tensors, numbers and strings there, in plain lists and dicts"
        )
    if trainer.why_eager:
        notes.append(f"it takes eager steps, which are slower, because {trainer.why_eager}")
    if len(trainer.threads) > 1 and trainer.examples.device.type == "cpu":
        notes.append("it was trained with different counts of threads, and so may round otherwise than an unbroken run")
    if trainer.config.precision == "tf32" and lacks_tf32(trainer.examples.device):
        notes.append("it trains in float32, because its device has no TF32")
    return "\n".join(notes) or None


def with_measures(result: Result, added: list[Row], notes: Iterable[str] = ()) -> Result:
    measures, row = result["measures"] + added, result["runs"][0]
    lines = dict.fromkeys([*(row.get("note") or "").splitlines(), *sorted(notes)])
    row = row | {"measure_seconds": math.fsum(m["seconds"] for m in measures), "note": "\n".join(lines) or None}
    return result | {"runs": [row], "measures": measures}


def is_repeated(earlier: Result, result: Result) -> bool:
    """Whether training again gave every loss as before, to the last bit."""

    def losses(of: Result) -> list[float | None]:
        return [*(epoch["loss"] for epoch in of["curves"]), *map(of["runs"][0].get, ("train_loss", "test_loss"))]

    return losses(earlier) == losses(result)


def final_scores(trained: TrainedRun, state: str, confusion_size: int = 0) -> Row:
    """A run's state, losses, accuracies and gap. If it has diverged, that is its state, and it has no scores.

    Without classes the accuracies are null, and the gap is the test loss minus the training loss.
    """
    if trained.diverged:
        return {"state": "diverged"}
    clean = len(trained.train) - confusion_size
    train, test = Scores(*(values[:clean] for values in trained.train_scores)), trained.test_scores
    train_loss, test_loss = train.losses.mean().item(), test.losses.mean().item()
    row = {"state": state, "train_loss": train_loss, "test_loss": test_loss}
    if trained.train.task.has_classes:
        return row | _accuracies(train.errors, test.errors)
    if not math.isfinite(test_loss):
        trained.notes.add("its test loss is not finite, so it has no gap")
    gap = test_loss - train_loss if math.isfinite(test_loss) else None
    return row | {"train_accuracy": None, "test_accuracy": None, "gap": gap}


def _accuracies(train_errors: torch.Tensor, test_errors: torch.Tensor) -> Row:
    train_count, test_count = len(train_errors), len(test_errors)
    train_right, test_right = train_count - int(train_errors.sum()), test_count - int(test_errors.sum())
    return {
        "train_accuracy": train_right / train_count,
        "test_accuracy": test_right / test_count,
        # One division of whole numbers, so that equal gaps are equal floats, and rank as ties.
        "gap": (train_right * test_count - test_right * train_count) / (train_count * test_count),
    }
