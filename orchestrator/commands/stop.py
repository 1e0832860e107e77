"""`gensweep stop`."""

import time

from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.store import Store, layout
from gensweep.worker.store.lease import holders, request_stop
from gensweep.worker.store.manifest import require_manifest

WAIT_SECONDS = 90


def stop_launch(location: str) -> int:
    store, console = Store(location), plain_console()
    if not (leases := holders(store)):
        if not store.exists(layout.LEASES):
            require_manifest(store)
        console.print(f"No launch is under way in {store.location}.")
        return 0
    asked = {lease.launch for lease in leases}
    for launch in asked:
        request_stop(store, launch)
    deadline = time.monotonic() + WAIT_SECONDS
    while lease := next((lease for lease in holders(store) if lease.launch in asked), None):
        if time.monotonic() > deadline:
            console.print(f"Process {lease.pid} on {lease.host} has been asked to stop, and has not yet.")
            return 1
        time.sleep(0.2)
    console.print("Stopped. Launching again resumes it.")
    return 0
