"""Tell the story step by step. If a step fails, the machines' disks and logs are kept."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from scripts.pretend_cluster.machines import Failure, make_bridge
from scripts.pretend_cluster.story import Story


def main(arguments: list[str]) -> None:
    if os.getpid() != 1:
        sys.exit("This needs namespaces of its own; run scripts/pretend_cluster/run.sh.")
    folder, started = Path(tempfile.mkdtemp(prefix="pretend-cluster-")), time.monotonic()
    print(f"The machines' disks, and the output of every command, are in {folder}.")
    make_bridge()
    try:
        for step in Story(folder, arguments).steps():
            step()
            print(f"{time.monotonic() - started:5.0f} s  ok  {step.__doc__}")
    except Failure as failure:
        sys.exit(f"FAILED: {step.__doc__}\n{failure}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
