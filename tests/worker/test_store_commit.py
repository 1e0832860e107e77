"""The commit, under every kill and under copies of a run that race."""

import itertools
import multiprocessing
import os
import random
import signal
import threading
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pytest

from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.execution.measuring import MeasureFailed
from gensweep.worker.measures import MEASURES, MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.store import Store, layout
from gensweep.worker.store.attempt import Attempt, Superseded
from gensweep.worker.store.store import parse_rows
from gensweep.worker.store.survey import survey
from tests.orchestrator.lab import results
from tests.worker.launching import die_after

CONFIG = RunConfig(dataset="digits", model="mlp", width=1, depth=1, momentum=0.9, batch_size=250, max_epochs=3)
RUN = Run(CONFIG, "all", requests(MeasureConfig(measures=("sotl", "value_sensitivity"), noise_draws=2)))


def new_options(folder):
    folder.mkdir()
    return Options(str(folder), "launch", patience=0)


def execute_until_killed(options, changes, cache):
    os.environ["XDG_CACHE_HOME"] = cache
    die_after(changes)
    execute(RUN, options)


def test_a_run_killed_between_any_two_writes_resumes_and_shows_no_half_result(tmp_path):
    execute(RUN, new_options(tmp_path / "unbroken"))
    unbroken = results(tmp_path / "unbroken")
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    seen, counts = set(), set()
    for changes in itertools.count():
        folder = tmp_path / str(changes)
        options = new_options(folder)
        process = processes.Process(target=execute_until_killed, args=(options, changes, os.environ["XDG_CACHE_HOME"]))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        state = survey(Store(options.store), [RUN.run_id])[RUN.run_id].state
        seen.add(state)
        if state != "pending":
            (runs, measures, curves), weights = results(folder)
            assert ([runs, unbroken[0][1], curves], weights) == unbroken
            assert set(measures) <= set(unbroken[0][1])
            counts.add(len(measures) - 1)
        execute(RUN, options)
        assert results(folder) == unbroken
        assert not list(folder.glob("attempts/*/*.checkpoint.pt"))
        assert len(list(folder.glob("weights/*/*/final.pt"))) == 1
    assert changes >= 10
    assert seen == {"pending", "max_epochs"}
    assert counts == {0, 1, 2}  # training is committed first, and then each measure


def test_a_measure_that_raises_costs_the_run_nothing_else(tmp_path, monkeypatch):
    options = new_options(tmp_path / "store")
    with monkeypatch.context() as patch, pytest.raises(MeasureFailed, match="sotl raised ZeroDivisionError"):
        patch.setitem(MEASURES, "sotl", replace(MEASURES["sotl"], function=lambda run: 1 / 0))
        execute(RUN, options)
    state = survey(Store(options.store), [RUN.run_id])[RUN.run_id]
    assert (state.state, state.has_failed, state.completes(RUN)) == ("max_epochs", True, False)
    assert list(pd.read_parquet(tmp_path / "store" / "measures").measure) == ["value_sensitivity"]
    execute(RUN, options)
    assert survey(Store(options.store), [RUN.run_id])[RUN.run_id].completes(RUN)


class TurnTaking(Store):
    """Each operation waits for its turn, so that a test chooses how copies of a run interleave."""

    def __init__(self, location):
        super().__init__(location)
        self.turn, self.paused, self.has_ended = threading.Semaphore(0), threading.Semaphore(0), False
        for name in ("read", "write", "delete", "entries", "names"):
            setattr(self, name, self._in_turn(getattr(self, name)))

    def _in_turn(self, operation):
        def wrapper(*arguments):
            self.paused.release()
            self.turn.acquire()
            return operation(*arguments)

        return wrapper


def copy_of_a_run(store, number):
    """As `execute`, with a result that tells which copy made it."""
    try:
        with suppress(Superseded):
            attempt = Attempt(store, "run", "launch")
            if not (result := attempt.earlier_result()):
                folder = layout.weights_folder("run", attempt.name)
                store.write(layout.weights_file(folder, "final"), str(number).encode())
                row = {"epochs": number, "attempt": attempt.name, "weights": folder}
                result = {"runs": [row], "measures": [{"value": number}], "curves": [{"epoch": number}]}
            attempt.commit(result)
    finally:
        store.has_ended = True
        store.paused.release()


def authors(folder):
    store = Store(str(folder))
    tables = {name: store.load(layout.table_file(name, "run"), parse_rows) for name in layout.SCHEMAS}
    if not tables["runs"]:
        return set()
    row = tables["runs"][0]
    weights = int((folder / row["weights"] / "final.pt").read_bytes())
    return {row["epochs"], int(tables["measures"][0]["value"]), tables["curves"][0]["epoch"], weights}


@pytest.mark.slow
def test_however_copies_of_a_run_interleave_all_of_the_result_is_from_one(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    winners = set()
    for seed in range(150):
        chance, folder, seen = random.Random(seed), tmp_path / str(seed), set()
        folder.mkdir()
        copies = [TurnTaking(str(folder)) for _ in range(3)]
        for number, copy in enumerate(copies):
            threading.Thread(target=copy_of_a_run, args=(copy, number), daemon=True).start()
            copy.paused.acquire()
        while alive := [copy for copy in copies if not copy.has_ended]:
            copy = chance.choice(alive)
            for _ in range(chance.randint(1, 12)):
                if not copy.has_ended:
                    copy.turn.release()
                    copy.paused.acquire()
                    seen |= authors(folder)
        assert len(seen) == 1, f"seed {seed}"
        assert authors(folder) == seen
        winners |= seen
    assert winners == {0, 1, 2}
