"""One launch at a time on a store, or any number of shards.

A lease only spares work: attempts keep results whole even without it.
"""

import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace

import psutil

from gensweep.errors import InputError, StoreError
from gensweep.format import layout
from gensweep.worker.store.store import Damaged, Store, parse_object

RENEWAL_SECONDS, EXPIRY_SECONDS = 5, 60
NOT_STOPPED = b"Emptying this file stops the launch.\n"
REPORTING = "report"  # in place of I/N, for the one shard at a time that may write the report


@dataclass(frozen=True)
class Lease:
    launch: str
    host: str
    pid_namespace: str
    pid: int
    started: float  # of the process, since ids are reused
    updated: float
    shard: str = ""
    fingerprints: dict[str, str] = field(default_factory=dict)  # of a shard's images, for others that start with it

    def excludes(self, other: "Lease") -> bool:
        return not (self.shard and other.shard) or self.shard == other.shard == REPORTING

    @property
    def is_here(self) -> bool:
        return (self.host, self.pid_namespace) == (socket.gethostname(), _pid_namespace())

    @property
    def is_live(self) -> bool:
        """On this machine the process itself tells, so a killed launch holds nothing up."""
        if not self.is_here:
            return time.time() - self.updated < EXPIRY_SECONDS
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def refusal(self, store: Store) -> InputError:
        lapse = "" if self.is_here else f" (if it has died, its hold lapses within {EXPIRY_SECONDS} s)"
        return InputError(
            f"Process {self.pid} on {self.host} is already launching into {store.location}{lapse}; "
            "follow it with `gensweep status`, or end it with `gensweep stop`."
        )


def new_launch() -> str:
    return secrets.token_hex(8)


def leases(store: Store) -> list[Lease]:
    found = []
    for name in store.entries(layout.LEASES):
        if name.endswith(".json") and not name.startswith("."):
            with suppress(Damaged):
                found.append(store.load(f"{layout.LEASES}/{name}", lambda content: Lease(**parse_object(content))))
    return [lease for lease in found if lease]


def holder(store: Store) -> Lease | None:
    return next(iter(holders(store)), None)


def holders(store: Store) -> list[Lease]:
    return [lease for lease in leases(store) if lease.is_live]


def request_stop(store: Store, launch: str) -> None:
    store.empty(layout.stop_file(launch))


def stop_requested(store: Store, launch: str) -> bool:
    """The file is there from the launch's start, and is opened each time.

    NFS remembers for up to a minute that a name is missing, or which file it meant, but asks again on each opening.
    """
    return store.load(layout.stop_file(launch), bytes) == b""


@contextmanager
def hold(store: Store, launch: str, shard: str = "", fingerprints: Mapping[str, str] | None = None) -> Iterator[None]:
    """Hold the store for this process, or raise an InputError that says who has it."""
    process = (socket.gethostname(), _pid_namespace(), os.getpid(), psutil.Process().create_time())
    mine = Lease(launch, *process, 0, shard, dict(fingerprints or {}))
    released = threading.Event()

    def write() -> None:
        lease = asdict(replace(mine, updated=time.time()))
        if not shard:  # the first release cannot read a lease that has these
            del lease["shard"], lease["fingerprints"]
        store.write_json(layout.lease_file(launch), lease)

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(StoreError):
                write()

    # Write, then look: of two launches at once, at least one sees the other. If both do, chance breaks the tie.
    for tries_left in reversed(range(4)):
        store.write(layout.stop_file(launch), NOT_STOPPED)  # first: whoever sees the lease may look for it
        write()
        others = [lease for lease in leases(store) if lease.launch != launch]
        if not (rival := next((lease for lease in others if lease.excludes(mine) and lease.is_live), None)):
            break
        _release(store, launch)
        if not tries_left:
            raise rival.refusal(store)
        time.sleep(random.uniform(0, 0.3))
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        for lease in others:
            if not lease.is_live:
                _release(store, lease.launch)
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(StoreError):
            _release(store, launch)


def _release(store: Store, launch: str) -> None:
    store.delete(layout.lease_file(launch))
    store.delete(layout.stop_file(launch))


def _pid_namespace() -> str:
    """Containers can share a host name, and yet not see each other's processes."""
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
