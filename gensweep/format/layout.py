"""Every file name in a store, and the columns of its three data sets."""

import pyarrow as pa

FORMAT = 1
MANIFEST, DIGESTS, TRAITS = "store.json", "digests.json", "traits.json"
DAMAGED_MANIFEST = (
    "is damaged; launch the sweep again, or import its networks again, which writes it anew and keeps every result; "
    "or if this is a copy, fetch it again."
)
ATTEMPTS, WEIGHTS, LEASES, DAMAGED, REPORT = "attempts", "weights", "leases", "damaged", "report"
IMAGES, REPLACED = "images", "replaced"
STATUS, CHECKPOINT, SEAL = "status.json", "checkpoint.pt", "result.json"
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


def images_file(dataset: str) -> str:
    return f"{IMAGES}/{dataset}.npz"


def images_record(dataset: str) -> str:
    return f"{IMAGES}/{dataset}.json"


def lease_file(launch: str) -> str:
    return f"{LEASES}/{launch}.json"


def stop_file(launch: str) -> str:
    return f"{LEASES}/{launch}.stop"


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
        | dict.fromkeys(["train_loss", "train_accuracy", "test_loss", "test_accuracy", "gap"], _REAL)
        | dict.fromkeys(["train_examples", "test_examples", "threads"], _WHOLE)
        | dict.fromkeys(["fingerprint", "attempt", "weights", "device", "host", "versions", "step_mode", "note"], _TEXT)
        | {"train_seconds": _REAL, "measure_seconds": _REAL, "finished_at": _TEXT}
    ),
}
