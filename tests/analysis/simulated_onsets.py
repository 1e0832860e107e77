"""Made-up measures through training. `python -m tests.analysis.simulated_onsets` prints a table of docs/statistics.md.

Each measure wanders from epoch to epoch. From `ONSET` on, the first of them may have a known τ against the gap.
"""

import math

import numpy as np

from gensweep.analysis.findings.onsets import find_onset
from gensweep.analysis.findings.trajectories import score_snapshots
from gensweep.analysis.study.schema import is_enough
from tests.analysis.simulations import Design

EPOCHS = [0, *(2**power for power in range(11))]
ONSET = 16
MEASURES = 4


def trial(design, number, memory=0.9, tau=0.0, missing=0.0):
    """For each measure, its onset and whether any epoch beats chance. `memory` correlates neighbouring epochs."""
    arrays, *noises = design.draw(0, number, MEASURES * len(EPOCHS))
    random, rho, found = np.random.default_rng(number), math.sin(math.pi * tau / 2), []
    for measure, steps in enumerate(np.split(np.array(noises), MEASURES)):
        columns, noise = {}, steps[0]
        for epoch, step in zip(EPOCHS, steps, strict=True):
            noise = memory * noise + math.sqrt(1 - memory**2) * step if epoch else step
            values = rho * arrays.gap + math.sqrt(1 - rho**2) * noise if measure == 0 and epoch >= ONSET else noise
            columns[epoch] = np.where(random.random(len(values)) < missing, np.nan, values)
        few = [k for k, values in columns.items() if not is_enough(np.isfinite(values).sum(), len(values))]
        scored = score_snapshots(arrays, columns, MEASURES, few)
        rows = [row.finished() | {"group": "", "measure": "", "epoch": epoch} for epoch, row in scored.items()]
        found.append((find_onset(rows, None).get("epoch"), any(row["beats_chance"] for row in rows)))
        if tau:  # the others are noise, and only count in the correction
            break
    return found


def false_rates(design, trials, **options):
    """The share of studies of noise in which some row beats chance, and in which some measure has an onset."""
    studies = [trial(design, number, **options) for number in range(trials)]
    beyond = np.mean([any(beats for _, beats in study) for study in studies])
    return beyond, np.mean([any(onset is not None for onset, _ in study) for study in studies])


def planted_rates(design, trials, tau):
    """How often the onset is found exactly, later, and too early."""
    onsets = np.array([trial(design, number, tau=tau)[0][0] for number in range(trials)], float)
    return np.mean(onsets == ONSET), np.mean(onsets > ONSET), np.mean(onsets < ONSET)


if __name__ == "__main__":
    small, seeded, large = Design((4, 3, 2)), Design((4, 3), seeds=4), Design((5, 3, 3))
    for design, options in (
        (small, {"memory": 0}),
        (small, {"memory": 0.9}),
        (small, {"memory": 0.999}),
        (small, {"missing": 0.05}),
        (small, {"missing": 0.3}),
        (seeded, {"memory": 0.9}),
    ):
        print(design, options, *(f"{rate:.1%}" for rate in false_rates(design, 400, **options)), flush=True)
    for design, tau in ((Design((4, 3)), 0.8), (small, 0.5), (small, 0.6), (small, 0.7), (large, 0.5)):
        print(design, tau, *(f"{rate:.1%}" for rate in planted_rates(design, 200, tau)), flush=True)
