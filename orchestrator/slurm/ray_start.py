"""`ray start`, without what no flag turns off: its death by SIGTERM, and two servers that nothing here uses."""

import signal
import sys
from unittest.mock import patch

if __name__ == "__main__":
    # Slurm may send SIGTERM to every process of a job, and Ray must outlast it while the runs save. Threads and
    # children inherit the block, so it comes before Ray is imported.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    from ray.scripts.scripts import start

    from gensweep.orchestrator.driver.connection import without_dashboard

    with without_dashboard(), patch("ray._private.node.Node.start_ray_client_server"):
        start(sys.argv[1:])
