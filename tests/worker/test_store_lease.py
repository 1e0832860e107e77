import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from gensweep.errors import InputError
from gensweep.worker.store import Store
from gensweep.worker.store.lease import EXPIRY_SECONDS, hold, holder, request_stop, stop_requested
from tests.worker.nfs import CachingClient


def lease_from_elsewhere(folder, age):
    (folder / "leases").mkdir()
    lease = {"launch": "a", "host": "far", "pid_namespace": "", "pid": 7, "started": 0, "updated": time.time() - age}
    (folder / "leases" / "a.json").write_text(json.dumps(lease))
    return Store(str(folder))


def test_another_machines_lease_is_respected_and_named(tmp_path):
    store = lease_from_elsewhere(tmp_path, age=0)
    with pytest.raises(InputError, match="Process 7 on far"), hold(store, "b"):
        pass
    assert [path.name for path in (tmp_path / "leases").iterdir()] == ["a.json"]


def test_it_lapses_when_it_is_not_renewed(tmp_path):
    store = lease_from_elsewhere(tmp_path, age=EXPIRY_SECONDS + 1)
    with hold(store, "b"):
        assert holder(store).launch == "b"
    assert not list((tmp_path / "leases").iterdir())


def test_of_launches_that_race_no_two_get_in(tmp_path):
    start, all_decided = Barrier(3), Barrier(3)

    def race(launch):
        start.wait()
        try:
            with hold(Store(str(tmp_path)), launch):
                all_decided.wait()
                return True
        except InputError:
            all_decided.wait()
            return False

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(race, "abc")) == 1


def test_a_stop_is_seen_at_once_by_a_node_that_caches_lookups(tmp_path):
    head, node = Store(str(tmp_path)), Store(str(tmp_path))
    CachingClient().serve(node)
    head.write("replaced", b"old")
    assert (node.exists("created"), node.read("replaced")) == (False, b"old")
    head.write("created", b"new"), head.write("replaced", b"new")
    assert (node.exists("created"), node.read("replaced")) == (False, b"old")  # the stand-in hides both

    with hold(head, "a"):
        assert not stop_requested(node, "a")
        request_stop(head, "a")
        assert stop_requested(node, "a")


def test_a_stop_needs_neither_an_earlier_file_nor_the_right_to_change_it(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    store = Store(str(tmp_path))
    assert not stop_requested(store, "a")
    request_stop(store, "a")
    assert stop_requested(store, "a")
    monkeypatch.setattr(os, "truncate", refuse)
    with hold(store, "b"):
        request_stop(store, "b")
        assert stop_requested(store, "b")
