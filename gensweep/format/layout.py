"""Every file name in a store, and the columns of its data sets."""

import re

import pyarrow as pa

FORMAT = 1
MANIFEST, DIGESTS, TRAITS, VERSIONS = "store.json", "digests.json", "traits.json", "versions.json"
DAMAGED_MANIFEST = (
    "is damaged; launch the sweep again, or import its networks again, which writes it anew and keeps every result; "
    "or if this is a copy, fetch it again."
)
DAMAGED_RECORD = "is damaged; launch or measure again, which writes it anew, or delete it."
ATTEMPTS, WEIGHTS, LEASES, DAMAGED, REPORT = "attempts", "weights", "leases", "damaged", "report"
IMAGES, REPLACED = "images", "replaced"
STATUS, CHECKPOINT, SEAL = "status.json", "checkpoint.pt", "result.json"
LOSSES = "losses.json"  # an attempt's curve so far, for readers without torch; nothing resumes from it
OPTIMIZER = "optimizer.ckpt"  # not .pt, since programs take each such file among the weights for a state dict
MOMENTS = ("initial", "epoch1", "final")
RUN_ID, ATTEMPT_NAME = r"[0-9a-f]{16}", r"\d{4,}-[0-9a-f]{8}"
# Globs that cover every file that a launch writes, and none of the user's own beside them.
WRITTEN = (
    *("*.json", "*/*.json", "*/*.parquet"),
    *(f"{folder}/**/*" for folder in (ATTEMPTS, WEIGHTS, LEASES, IMAGES, DAMAGED, REPLACED)),
)


def table_file(data_set: str, run_id: str) -> str:
    return f"{data_set}/{run_id}.parquet"


def attempts_folder(run_id: str) -> str:
    return f"{ATTEMPTS}/{run_id}"


def attempt_file(run_id: str, attempt: str, kind: str) -> str:
    return f"{attempts_folder(run_id)}/{attempt}.{kind}"


def weights_folder(run_id: str, attempt: str) -> str:
    return f"{WEIGHTS}/{run_id}/{attempt}"


def weights_file(folder: str, moment: str) -> str:
    return f"{folder}/{moment}.pt"


def moment_of(epoch: int, last: int | None = None) -> str:
    """The name under which the weights after `epoch` are kept, in a run that ended after `last`."""
    return "initial" if epoch == 0 else "final" if epoch == last else f"epoch{epoch}"


def epoch_of(name: str, last: int) -> int | None:
    """The epoch whose weights a file in a run's folder of weights has, if any."""
    if match := re.fullmatch(r"epoch(\d+)\.pt", name):
        return int(match[1])
    return {"initial.pt": 0, "final.pt": last}.get(name)


def optimizer_file(folder: str) -> str:
    return f"{folder}/{OPTIMIZER}"


def course_file(folder: str) -> str:
    return f"{folder}/course.json"


def images_file(dataset: str) -> str:
    return f"{IMAGES}/{dataset}.npz"


def images_record(dataset: str) -> str:
    return f"{IMAGES}/{dataset}.json"


def lease_file(launch: str) -> str:
    return f"{LEASES}/{launch}.json"


def stop_file(launch: str) -> str:
    return f"{LEASES}/{launch}.stop"


SCORES = ("train_loss", "train_accuracy", "test_loss", "test_accuracy", "gap")
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()

# Fixed, because pyarrow reads a data set with its first file's schema and silently drops the other files' extras.
# In the order of writing: a run has a result once its file in `runs` exists.
SCHEMAS = {
    "measures": pa.schema(
        dict.fromkeys(["run_id", "measure", "settings"], _TEXT)
        | {"value": _REAL, "standard_error": _REAL, "reason": _TEXT, "curve": _TEXT, "seconds": _REAL}
    ),
    "curves": pa.schema({"run_id": _TEXT, "epoch": _WHOLE, "loss": _REAL, "seconds": _REAL}),
    "runs": pa.schema(
        dict.fromkeys(["run_id", "group", "state", "dataset", "model", "optimizer"], _TEXT)
        | {"lr": _REAL, "width": _WHOLE, "depth": _WHOLE, "seed": _WHOLE, "settings": _TEXT}
        | dict.fromkeys(["epochs", "parameters"], _WHOLE)
        | dict.fromkeys(SCORES, _REAL)
        | dict.fromkeys(["train_examples", "test_examples", "threads"], _WHOLE)
        | dict.fromkeys(["fingerprint", "attempt", "weights", "device", "host", "versions", "step_mode", "note"], _TEXT)
        | {"train_seconds": _REAL, "measure_seconds": _REAL, "finished_at": _TEXT}
    ),
}

# These follow a result, and either file may be missing. A row counts only if its `attempt` is that of the run's row.
SNAPSHOT_SCHEMAS = {
    # `milestone` is null for a snapshot that was named by its epoch, and `epoch` for a milestone that was not reached.
    "snapshots": pa.schema(
        {"run_id": _TEXT, "attempt": _TEXT, "epoch": _WHOLE, "milestone": _TEXT}
        | dict.fromkeys([*SCORES, "seconds"], _REAL)
    ),
    # Only before the run's last epoch, whose values are those in `measures`.
    "snapshot_measures": SCHEMAS["measures"].insert(1, pa.field("attempt", _TEXT)).insert(2, pa.field("epoch", _WHOLE)),
}
