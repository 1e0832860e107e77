"""How often noise beats chance under each name for the seed: `python -m tests.analysis.seed_spellings`."""

import logging

import numpy as np
import pandas as pd

from gensweep.analysis import evaluate
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study
from tests.analysis.simulations import Design

# The seed's column, and the prefix of the other settings.
SPELLINGS = {
    **dict.fromkeys(["seed", "Seed", "SEED", "random_seed", "Random Seed", "random_state", "manualSeed"], ""),
    **dict.fromkeys(["rng_seed", "seed_everything", "trainer.seed", "data.seed", "repeat", "trial"], ""),
    **dict.fromkeys(["config/seed", "config/train/seed", "config/seed/init", "config/__trial_index__"], "config/"),
    **dict.fromkeys(["config.seed", "config.trainer.random_state"], "config."),
    **dict.fromkeys(["params.seed", "params.random_state", "tags.seed"], "params."),
    **dict.fromkeys(["params_seed", "params_random_seed", "user_attrs_seed"], "params_"),
    "hp.seed": "hp.",
}


def noise(trial, spelling):
    """4 × 3 configurations of 5 seeds, whose measure owes nothing to the gap."""
    layout, measure = Design((4, 3), seeds=5).draw(0, trial)
    settings = pd.DataFrame({"lr": layout.cells["h0"], "width": layout.cells["h1"]}).add_prefix(SPELLINGS[spelling])
    return settings.assign(**{spelling: np.arange(60) % 5, "gap": 0.2 + layout.gap / 50, "noise": measure})


def group_of(runs):
    return make_study(from_frame(runs), ReportOptions()).groups[0]


def main(tables):
    """Each spelling gets tables of its own."""
    logging.disable()
    total = 0
    for number, spelling in enumerate(SPELLINGS):
        trials = range(number * tables, (number + 1) * tables)
        passed = sum(evaluate(noise(trial, spelling)).statistics.beats_chance.any() for trial in trials)
        total += passed
        print(f"{spelling}: {passed} of {tables}", flush=True)
    print(f"all {len(SPELLINGS)} spellings: {total} of {tables * len(SPELLINGS)}")


if __name__ == "__main__":
    main(tables=40)
