import argparse
import signal
import sys
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from gensweep.errors import InputError, StoreError
from gensweep.worker.data.cache import load_images
from gensweep.worker.files import absolute
from scripts.benchmark.cases import GROUPS
from scripts.gpu_check import ladder, proofs, setup, timings
from scripts.gpu_check.projection import project
from scripts.gpu_check.rows import Row, Rows
from scripts.gpu_check.rungs import NETWORKS, RUNGS, Rung
from scripts.gpu_check.setup import FULL, REHEARSAL, Setup
from scripts.gpu_check.start_up import time_start_up
from scripts.gpu_check.summary import summary

MOST_MINUTES = 24 * 60


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m scripts.gpu_check", description="Prove and time the study on this GPU, with nothing beside it."
    )
    parser.add_argument("--data", required=True, type=absolute, help="CIFAR-10, as for `gensweep launch`")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for gpu_check.json and the logs")
    parser.add_argument("--minutes", type=float, default=8, help="it ends within these (default: 8)")
    parser.add_argument("--pretend", action="store_true", help="rehearse on a pretend GPU, with few images")
    flags = parser.parse_args()
    if not 0 < flags.minutes <= MOST_MINUTES:
        parser.error(f"--minutes must be over 0, and at most {MOST_MINUTES}")
    return flags


def check(rows: Rows, setup: Setup) -> None:
    """The proofs first, then what a projection needs, then the rungs. A row's share bounds what a hang can cost."""
    rows.run("tests", partial(proofs.run_tests, setup.pretend), share=0.4)
    for group in GROUPS:
        rows.run(f"proof {group}", setup.on_gpu(proofs.prove_group, group), share=0.15)
    rows.run("groups", setup.on_gpu(timings.time_groups), share=0.2)
    rows.run("start-up", partial(time_start_up, setup.configure("control", "small"), setup.data), share=0.1)
    for rung in RUNGS:
        for network in NETWORKS:
            rows.run(f"{rung.name}: {network}", partial(_time, setup, rung, network), share=rung.share)
        if projection := project(rung, rows.passed, setup.scale.batch_size):
            rows.note(projection=rows.notes["projection"] | {rung.name: projection})


def _time(setup: Setup, rung: Rung, network: str) -> Row:
    config = setup.configure_timed(*NETWORKS[network])
    if rung.baseline:
        return setup.on_gpu(timings.time_baseline, rung.baseline, config)()
    if rung.compile:  # the compiler cannot see through the pretend GPU, so that rung is rehearsed on the CPU
        return ladder.time_rung(replace(setup, pretend=False), rung, config)
    return ladder.time_rung(setup, rung, config)


def main() -> int:
    flags = read_flags()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the row in hand is ended too
    scale = REHEARSAL if flags.pretend else FULL
    rows = Rows(flags.out, flags.minutes, pretend=flags.pretend, scale=asdict(scale))
    with tempfile.TemporaryDirectory(prefix="gpu_check-") as scratch:
        given = Setup(flags.data, Path(scratch), scale, flags.pretend)
        rows.require("machine", given.on_gpu(setup.describe_machine))
        data = rows.require("images", partial(setup.prepare_images, given))["data"]
        load_images("cifar10", data)  # once, for every row's process to inherit
        check(rows, replace(given, data=data))
    print(summary(rows))
    return int(len(rows.passed) < len(rows.all))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (InputError, StoreError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
