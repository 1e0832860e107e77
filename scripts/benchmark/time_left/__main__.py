import argparse

import pandas as pd

from scripts.benchmark.time_left.recordings import RECORDINGS
from scripts.benchmark.time_left.replay import SETTINGS, replay
from scripts.benchmark.time_left.scores import score
from scripts.benchmark.time_left.watch import looks_in, watch


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m scripts.benchmark.time_left",
        description="The live view's time left over the truth, from a tenth of the runs until nine tenths of the time.",
    )
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        help="a gensweep command to run, such as `launch demo --store NEW`; without one, recordings are replayed",
    )
    if words := parser.parse_args().words:
        scores = {" ".join(words): score(looks_in(watch(words)))}
    else:
        scores = {
            f"{name}: {how}": score(replay(recording(), setting))
            for name, recording in RECORDINGS.items()
            for how, setting in SETTINGS.items()
        }
    print(pd.DataFrame(scores.values(), index=list(scores)).round(2).to_string())


if __name__ == "__main__":
    main()
