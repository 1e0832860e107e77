import argparse
import json
import sys
from itertools import product
from pathlib import Path
from typing import Any

import torch

from gensweep.errors import InputError
from gensweep.worker.data.cache import load_images
from gensweep.worker.device import device_name, prepare_device
from scripts.benchmark.cases import GROUPS, SIZES, configure
from scripts.benchmark.epochs import time_epochs
from scripts.benchmark.measures import time_measures
from scripts.benchmark.memory import watch_memory
from scripts.benchmark.own import time_own
from scripts.benchmark.sharing import epochs_an_hour
from scripts.benchmark.sigma import compare_searches
from scripts.benchmark.tables import tables
from scripts.benchmark.timing import in_fresh_process, matrix_rate

PARTS = ("epochs", "measures", "own", "sigma", "sharing", "memory")


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m scripts.benchmark", description="Time gensweep, with nothing beside it."
    )
    parser.add_argument("--data", help="CIFAR-10, when not torchvision's download")
    parser.add_argument("--store", help="converged runs, for the part `sigma`")
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="default: all, but `sharing` only on a GPU")
    parser.add_argument("--groups", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--seconds", type=float, default=2.0, help="time only part of an epoch that takes longer")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("benchmark.json"))
    return parser.parse_args()


def main() -> None:
    flags, device = read_flags(), prepare_device()
    load_images("cifar10", flags.data)
    parts = flags.parts or [part for part in PARTS if part != "sharing" or device.type == "cuda"]
    machine = {"device": device_name(device), "threads": torch.get_num_threads(), "torch": str(torch.__version__)}
    results: dict[str, Any] = {
        "machine": machine | {"operations_a_second": matrix_rate(device)},
        "repeats": flags.repeats,
    }

    def record(part: str, name: str, value: object) -> None:
        results.setdefault(part, {})[name] = value
        flags.out.write_text(json.dumps(results, indent=1))
        print(f"timed {part}: {name}", file=sys.stderr)

    for group, size in product(flags.groups, flags.sizes):
        name, config = f"{group} {size}", configure(group, size)
        if "epochs" in parts:
            record("epochs", name, in_fresh_process(time_epochs, config, flags.data, flags.seconds, flags.repeats))
        if "measures" in parts and not (config.augment or config.optimizer == "sgld"):  # these measure as `control`
            budget = flags.seconds / 2
            record("measures", name, in_fresh_process(time_measures, config, flags.data, budget, flags.repeats))
        if "own" in parts and group == "control":
            record("own", name, in_fresh_process(time_own, config, flags.data, flags.repeats))
        if "sharing" in parts and group in ("control", "mlp"):
            rates = {str(runs): epochs_an_hour(config, flags.data, runs, 3 * flags.seconds) for runs in (1, 2, 5)}
            record("sharing", name, rates)
    if "sigma" in parts and flags.store:
        results["sigma"] = compare_searches(flags.store, flags.data, count=3)
    if "memory" in parts:
        results["memory"] = in_fresh_process(watch_memory)
    flags.out.write_text(json.dumps(results, indent=1))
    print("\n\n".join(tables(results)))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
