"""Time the measures beside other libraries, on the same networks, examples and threads, and print a Markdown table."""

import argparse
import importlib
from pathlib import Path
from statistics import median

import torch

from gensweep.worker.precision import use_repeatable_float32
from scripts.benchmark.peers.race import Race
from scripts.benchmark.peers.subjects import NETWORKS, trained_subject

# Modules beside this one, each with `races(subject, repeats)`. Only those that are asked for load their rivals.
PARTS = ("variance", "hessian", "spectra", "jiang", "together", "scaling")
HEAD = ("work", "network", "examples", "seconds", "rival", "its seconds", "gain", "remark")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder with CIFAR-10; without it, it is downloaded")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the trained networks for the next time")
    options = parser.parse_args()
    use_repeatable_float32()
    subjects = [trained_subject(name, options.data, options.keep) for name in options.networks]
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print(_line(*HEAD), _line(*["---"] * len(HEAD)), sep="\n")
    for part in options.parts:
        races = importlib.import_module(f"{__package__}.{part}").races
        for subject in subjects:
            for race in races(subject, options.repeats):
                print(_row(race), flush=True)


def _row(race: Race) -> str:
    examples = f"{race.examples:,}" if race.examples else ""
    theirs = (_seconds(race.theirs), f"{race.gain:.1f}×") if race.theirs else ("", "")
    return _line(race.work, race.network, examples, _seconds(race.ours), race.rival, *theirs, race.remark)


def _seconds(turns: list[float]) -> str:
    """The median ± half the range."""
    middle = median(turns)
    figure = f"{middle:,.0f}" if middle >= 100 else f"{middle:.3g}"
    return f"{figure} ±{(max(turns) - min(turns)) / 2 / middle:.0%}" if len(turns) > 1 else figure


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
