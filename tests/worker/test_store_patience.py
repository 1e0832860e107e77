"""No single failed request, to the store or to --data, costs a run anything."""

import itertools
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from gensweep.errors import StoreError
from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.data import cache
from gensweep.worker.data.stored import StoredImages
from gensweep.worker.files import Folder
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.store import Store, heartbeat
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.heartbeat import Heartbeat, Stopped
from gensweep.worker.store.survey import survey
from tests.orchestrator.lab import results
from tests.worker.published import IMAGES, offline  # noqa: F401
from tests.worker.test_data_files import write

CONFIG = RunConfig(dataset="cifar10", model="mlp", width=1, depth=1, max_epochs=1)
TRAINED, MEASURED = (
    Run(CONFIG, "all", requests(MeasureConfig(measures=names))) for names in (("sotl",), ("sotl", "margin"))
)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(heartbeat.time, "sleep", lambda _: None)


@contextmanager
def failing(number):
    """Fails the request with this number; opening a folder is one. Yields a list that says whether it came to that."""
    count, failed = itertools.count(), []

    def unsteady(request):
        def wrapper(*arguments, **named):
            if next(count) == number:
                failed.append(request.__name__)
                raise StoreError("no answer")
            return request(*arguments, **named)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for name in ("__init__", "entries", "names", "exists", "read", "write", "delete"):
            patch.setattr(Folder, name, unsteady(getattr(Folder, name)))
        yield failed


@pytest.mark.slow
@pytest.mark.parametrize("images_from", ["the store", "--data"])
def test_whichever_request_fails_a_run_is_trained_and_measured_afterwards(tmp_path, images_from):
    def train_then_measure(folder, number):
        options = Options(str(folder), "launch", data=data, patience=60)
        folder.mkdir()
        StoredImages(Store(options.store), "cifar10").write(IMAGES, IMAGES.fingerprint())
        shutil.rmtree(cache.cache_folder(), ignore_errors=True)
        cache._read_cached.cache_clear()
        with failing(number) as failed:
            execute(TRAINED, options)
            execute(MEASURED, replace(options, may_train=False))
        state = survey(Store(options.store), [CONFIG.run_id])[CONFIG.run_id]
        assert state.completes(MEASURED) and state.attempt["state"] == "done"
        return failed

    data = write(tmp_path / "data", IMAGES) if images_from == "--data" else None
    train_then_measure(tmp_path / "unbroken", None)
    unbroken, kinds = results(tmp_path / "unbroken"), set()
    for number in itertools.count():
        if not (failed := train_then_measure(tmp_path / str(number), number)):
            break
        kinds.update(failed)
        assert results(tmp_path / str(number)) == unbroken
    assert kinds >= {"__init__", "names", "read", "write", "delete"}


def test_weights_in_a_store_that_is_away_are_waited_for_and_not_called_missing(tmp_path, monkeypatch):
    folder, away, read = tmp_path / "store", tmp_path / "away", Folder.read
    options = Options(str(folder), "launch", data=write(tmp_path / "data", IMAGES))
    folder.mkdir()
    execute(TRAINED, options)

    def leave_at_the_weights(store, path):
        if path.endswith("final.pt"):
            monkeypatch.setattr(Folder, "read", read)
            folder.rename(away)
        return read(store, path)

    monkeypatch.setattr(Folder, "read", leave_at_the_weights)
    monkeypatch.setattr(heartbeat.time, "sleep", lambda _: away.exists() and away.rename(folder))
    execute(MEASURED, options)
    assert Folder.read is read
    assert survey(Store(options.store), [CONFIG.run_id])[CONFIG.run_id].completes(MEASURED)


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize(("ending", "state"), [(Stopped, "stopped"), (ZeroDivisionError, "failed")])
def test_a_run_that_ends_early_still_saves_its_epoch_and_says_why(tmp_path, number, ending, state):
    attempt = Attempt(Store(str(tmp_path)), "run", "launch")
    with failing(number) as failed, suppress(ending), Heartbeat(attempt, 60, 60) as beating:
        beating.report(lambda: b"epoch 1")
        raise ending
    assert failed == ["write"]
    assert attempt.latest_checkpoint(bytes) == b"epoch 1"
    assert attempt.store.status("run", attempt.name)["state"] == state
