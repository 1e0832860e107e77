"""What a reader must know of the `settings` that a store records for each run."""

from typing import Any

# No setting, but the keys of a plugin's settings that are lists and at their default. They stay out of a run's id.
AT_DEFAULT = "own.defaults"

# The settings that came after the first release, each with the value that a run without it had. At that value it stays
# out of a run's id. A user's measure may have one of these names.
LATER_SETTINGS: dict[str, Any] = {
    "precision": "float32",
    "loss": "cross_entropy",
    "objective": None,
    "label_smoothing": 0.0,
    "warmup_epochs": 0.0,
    "sam_rho": None,  # no such run used SAM
    "bias": False,
    "input_scale": 1.0,
}

# Runs that differ only in these are repeats of one configuration. The last two are `seed` unless they are given.
SEEDS = ("seed", "data_seed", "order_seed")

# Among a group's `axes` in store.json, "sampled:lr" says that the axis lr is no grid, so the report bins its values.
# It names no setting, and readers pass over such entries.
SAMPLED = "sampled:"
