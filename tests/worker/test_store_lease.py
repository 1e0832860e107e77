import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from worker.errors import InputError
from worker.store import Store
from worker.store.lease import EXPIRY_SECONDS, hold, holder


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
