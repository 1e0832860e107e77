"""One failure costs one row."""

import json
import os
import subprocess
import time

import psutil
import pytest

from tests.orchestrator.lab import is_alive, until


def written(rows):
    return json.loads(rows.out.read("gpu_check.json"))["rows"]


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: os.kill(os.getpid(), 9), "its process died, with status -9"),
        (lambda: {"error": "its losses are wrong"}, "its losses are wrong"),
    ],
    ids=["raises", "dies", "says so"],
)
def test_the_rows_around_one_that_fails_are_kept(rows, work, error):
    rows.run("before", lambda: {"value": 1}, share=1)
    rows.run("failing", work, share=1)
    rows.run("after", lambda: {"on_disk": list(written(rows))}, share=1)
    found = written(rows)
    assert (found["failing"]["status"], found["failing"]["error"]) == ("failed", error)
    assert found["before"]["value"] == 1 and found["after"]["on_disk"] == ["before", "failing"]
    assert list(rows.passed) == ["before", "after"]


def test_a_row_that_hangs_is_ended_with_all_that_it_started(rows):
    def hang():
        os.write(1, str(subprocess.Popen(["sleep", "600"]).pid).encode())
        time.sleep(600)

    row = rows.run("hanging", hang, share=5 / rows.seconds)
    pid = int(rows.out.read(row["log"]))
    assert row["status"] == "out of time"
    until(lambda: not psutil.pid_exists(pid) or not is_alive(psutil.Process(pid)), seconds=30)
    assert rows.run("next", dict, share=1)["status"] == "passed"
