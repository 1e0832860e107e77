"""`python orchestrator/launch.py [SWEEP] ...` is `gensweep launch [SWEEP] ...`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # the checkout, in place of this folder
    from gensweep.orchestrator.cli import main

    main(["launch", *sys.argv[1:]])
