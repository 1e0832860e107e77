"""A table's outline: what a survey needs of it, as JSON in the file's own metadata.

Decoding even a small Parquet file takes ten times as long as reading and checking it. The outline is found without
decoding. It is written with the rows and lies under their checksum, so the two never disagree.
"""

import json
from collections import defaultdict
from typing import Any

from gensweep.format import checksum

Outline = Any  # for each data set, as `outline_of` makes it

HEADING = "gensweep-outline\n"  # JSON has no line break, so no text within an outline looks like this
VERSION = 1  # raise it when an outline changes; files with another are decoded
COLUMNS = {
    "runs": [
        *["run_id", "state", "epochs", "parameters", "train_loss", "test_accuracy", "dataset", "fingerprint"],
        *["attempt", "device", "host", "note", "train_seconds", "measure_seconds", "settings"],
    ],
    "measures": ["run_id", "measure", "settings"],
    "curves": ["run_id"],
    "snapshots": ["run_id", "attempt", "epoch", "milestone"],
    "snapshot_measures": ["run_id", "attempt", "epoch", "measure", "settings"],
}


def outline_of(data_set: str, rows: list[dict[str, Any]]) -> Outline:
    """From the COLUMNS of a file's rows."""
    match data_set:
        case "runs":
            return rows[0] if rows else {}
        case "curves":
            return len(rows)
        case "measures":
            return [(row["measure"], row["settings"]) for row in rows]
        case "snapshots":
            return [(row["attempt"], row["milestone"] or row["epoch"], row["epoch"]) for row in rows]
    # Most epochs have the same measures, so each list of measures stands once, with its epochs.
    taken, epochs = defaultdict(list), defaultdict(list)
    for row in rows:
        taken[row["attempt"], row["epoch"]].append((row["measure"], row["settings"]))
    for (attempt, epoch), requests in taken.items():
        epochs[attempt, tuple(requests)].append(epoch)
    return [(attempt, requests, found) for (attempt, requests), found in epochs.items()]


def dump_outline(path: str, outline: Outline) -> str:
    return f"{_heading(path)}{json.dumps(outline)}\n"


def find_outline(path: str, content: bytes) -> Outline | None:
    """None if the file has none for this path: it is an older one, another run's, or was saved by another program."""
    heading, place = _heading(path).encode(), content.rfind(HEADING.encode())
    if place < 0 or not content.startswith(heading, place):
        return None
    outline, _, after = content[place + len(heading) :].partition(b"\n")
    if checksum.MARK not in after:
        return None
    checksum.verified(content)
    return json.loads(outline.decode())


def _heading(path: str) -> str:
    return f"{HEADING}{VERSION} {path}\n"
