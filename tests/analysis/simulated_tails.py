"""How often noise beats chance among more tests than the shuffles can resolve.

`python -m tests.analysis.simulated_tails` prints the table of docs/statistics.md.
"""

from dataclasses import replace

import numpy as np

from gensweep.analysis.findings.conditional import ncmi_given
from gensweep.analysis.findings.sample import Sample
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.uncertainty import chance_and_p, sharpened
from tests.analysis.simulated_links import World

TESTS, DRAWS = 200, 1000


def null_values(world, batches):
    """τ², and the least and the mean NCMI, in many shuffles of one study."""
    arrays, measure = world.draw(0)
    found = []
    for batch in range(batches):
        sample = Sample(replace(arrays, seed=batch), measure)
        shuffled = sample.shuffled(sample.columns[0])[1:]
        ncmis = [ncmi_given(sample, shuffled, name, False).shuffled for name in sample.cells]
        found.append([tau_of(sample.counts(shuffled, sample.gap)) ** 2, np.min(ncmis, 0), np.mean(ncmis, 0)])
    return np.concatenate(found, axis=1)


def false_findings(values, trials):
    """TESTS times the chance that a shuffle passes 0.05 / TESTS, when it is judged against DRAWS others."""
    random, largest = np.random.default_rng(0), np.sort(values)[-len(values) // 200 :]  # no smaller one can pass
    passed = 0
    for _ in range(trials):
        others = random.choice(values, DRAWS - 1)
        for observed in largest[largest > others.max()]:
            draws = np.append(observed, others)
            passed += sharpened(chance_and_p(draws)[1], draws, TESTS) <= 0.05 / TESTS
    return TESTS * passed / trials / len(values)


def main():
    print("| grid | seeds | `tau_gap` | `ncmi_min` | `ncmi_mean` |\n" + "| --- " * 5 + "|")
    for world, batches in (
        (World((4, 3)), 20),
        (World((5, 3, 3)), 20),
        (World((4, 3), seeds=4), 20),
        (World((6, 6, 6)), 100),
    ):
        rates = [false_findings(values, 100) for values in null_values(world, batches)]
        print(
            f"| {'×'.join(map(str, world.levels))} | {world.seeds} |", *(f"{rate:.1%} |" for rate in rates), flush=True
        )


if __name__ == "__main__":
    main()
