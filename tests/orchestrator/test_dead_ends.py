"""After each fault, the commands agree on what happened, and the advice that they give works."""

import json
import shutil
import struct
import subprocess
import sys

import pandas as pd
import pytest

from gensweep.orchestrator.cli import main
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.jobs.job import make_job
from gensweep.worker.debugger import is_quit
from tests.orchestrator.lab import results

MEASURES = """\
def broken(run):
    raise KeyError("a mistake")


def choosy(run):
    return 1 / (run.settings["lr"] > 0.035)


def inspected(run):
    breakpoint()
    return 1
"""
SIX = ["--set", "lr=[0.01,0.02,0.03,0.04,0.05,0.06]", "--set", "max_epochs=1", "--set", "measures=[sotl]"]


@pytest.fixture
def typed(capsys):
    """A command that trains nothing, in this process."""

    def run(*words, status=0):
        with pytest.raises(SystemExit) as ending:
            main([str(word) for word in words])
        output = " ".join("".join(capsys.readouterr()).split())
        assert ending.value.code == status, output
        return output

    return run


@pytest.mark.slow
@pytest.mark.parametrize("words", [["train", "tiny.yaml"], ["launch", "tiny.yaml"]])
def test_a_report_that_cannot_be_written_is_an_error_that_says_where_the_results_are(finished, words):
    shutil.rmtree(finished.store / "report")
    (finished.store / "report").write_text("in the way")
    output = finished.run(*words, status=1)
    assert "3 of 3 runs done" in output and "Error: The report was not written." in output
    assert f"`gensweep report {finished.store} --out DIR`" in output and "Traceback" not in output


@pytest.mark.slow
def test_launching_again_makes_lost_weights_anew(finished, unbroken, typed):
    lab = finished
    deleted, damaged, _ = sorted(lab.store.glob("weights/*"))
    shutil.rmtree(deleted)
    (final,) = damaged.glob("*/final.pt")
    final.write_bytes(final.read_bytes()[:2000] + bytes(512) + final.read_bytes()[2512:])
    output = lab.run("measure", lab.store, "margin", "--no-ray", status=1)
    assert "First launch the sweep again: 2 runs" in output and "Traceback" not in output
    assert "The weights of 2 runs are not here" in typed("status", lab.store)

    assert "The weights of 2 finished runs are gone" in lab.run("train", "tiny.yaml")
    assert {entry["run_id"] for entry in lab.epochs_begun()} == {deleted.name, damaged.name}
    assert results(lab.store)[1] == unbroken[1]
    assert "3 of 3 runs done" in lab.run("measure", lab.store, "margin", "--no-ray")


@pytest.mark.slow
def test_a_flipped_bit_in_a_gap_is_named_by_every_reader_and_mended_without_training(finished, unbroken, typed):
    lab, copy = finished, finished.folder / "copy"
    typed("fetch", lab.store, copy)
    path = next(lab.store.glob("runs/*"))
    whole = path.read_bytes()
    content = bytearray(whole)
    content[whole.index(struct.pack("<d", pd.read_parquet(path).gap[0])) + 6] ^= 0x10
    path.write_bytes(content)
    name = f"runs/{path.name}"
    assert f"Unreadable, and left out: {name}. Launching the sweep again" in typed("report", lab.store)
    assert f"{name} is damaged" in typed("status", lab.store)
    assert f"{name} is damaged" in typed("train", lab.folder / "tiny.yaml", "--store", lab.store, "--dry-run")
    assert f"{name} is damaged" in typed("fetch", lab.store, copy)
    assert (copy / name).read_bytes() == whole
    assert f"{name} was damaged" in lab.run("measure", lab.store, "sotl", "--no-ray")
    assert results(lab.store) == unbroken and not lab.epochs_begun()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: text.replace('"lr": 0.04', '"lr": 0.05'),
        lambda text: text.replace('"format"', '"gormat"'),
        lambda text: json.dumps({"format": 1, "runs": [{}]}),
    ],
)
def test_every_command_gives_the_same_advice_for_a_damaged_manifest(finished, typed, damage):
    manifest = finished.store / "store.json"
    whole = manifest.read_text()
    manifest.write_text(damage(whole))
    commands = (["status"], ["report"], ["measure", "sotl", "--no-ray"], ["fetch", finished.folder / "copy"])
    (advice,) = {typed(name, finished.store, *rest, status=2) for name, *rest in commands}
    assert "store.json is damaged; launch the sweep again" in advice


@pytest.mark.parametrize("words", [["status"], ["stop"], ["measure", "sotl", "--no-ray"], ["fetch", "copy"]])
def test_a_table_is_not_taken_for_a_store_with_a_full_disk(tmp_path, typed, words):
    (tmp_path / "runs.csv").write_text("lr,gap\n")
    assert "is a file, and a store is a folder" in typed(words[0], tmp_path / "runs.csv", *words[1:], status=2)


def test_a_measure_that_raises_is_shown_once_and_stops_early_but_not_for_ever(lab, typed):
    (lab.folder / "mine.py").write_text(MEASURES)
    lab.run("train", "tiny.yaml", *SIX)
    tally = "6 of 6 runs trained, but measuring failed for 3"
    output = lab.run("measure", lab.store, "mine.py:broken", "--no-ray", status=1)
    assert output.count("Traceback") == output.count('raise KeyError("a mistake")') == 1 and "worker/" not in output
    assert "Stopped early, with 3 runs to go: broken failed" in output
    assert tally in output and tally in typed("status", lab.store)

    output = lab.run("measure", lab.store, "mine.py:broken", status=1)
    assert output.count("Traceback") == 1 and "Stopped early" in output
    assert "6 of 6 runs done" in lab.run("train", "tiny.yaml", *SIX)
    assert "6 of 6 runs done" in typed("status", lab.store)


@pytest.mark.slow
def test_runs_that_a_measure_fails_on_do_not_keep_it_from_the_others(lab):
    (lab.folder / "mine.py").write_text(MEASURES)
    lab.run("train", "tiny.yaml", *SIX)
    assert "Stopped early" in lab.run("measure", lab.store, "mine.py:choosy", "--no-ray", status=1)
    assert "Stopped early" not in lab.run("measure", lab.store, "mine.py:choosy", "--no-ray", status=1)
    assert pd.read_csv(lab.store / "report/runs.csv").choosy.count() == 3


def test_quitting_the_debugger_quits(finished, typed):
    lab = finished
    (lab.folder / "mine.py").write_text(MEASURES)
    words = [sys.executable, "-m", "gensweep", "measure", lab.store, "mine.py:inspected", "--no-ray"]
    ended = subprocess.run(words, cwd=lab.folder, env=lab.environment, input="q\ny\n", capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.count("(Pdb)")) == (130, 1)
    assert "3 of 3 runs done" in typed("status", lab.store)


def test_an_exit_of_the_users_own_is_not_the_debuggers():
    with pytest.raises(SystemExit) as ending:
        sys.exit(1)
    assert not is_quit(ending.value)


def test_the_next_launch_removes_what_a_kill_left_and_nothing_of_the_users(finished):
    store = finished.store
    final, row = next(store.glob("weights/*/*/final.pt")), next(store.glob("runs/*"))
    left = [path.with_name(f".{path.name}.0123abcd") for path in (final, row, store / "store.json")]
    left.append(store / "report" / f".runs.csv.{'ab' * 16}.tmp")
    left.append(store / "attempts" / row.stem / f"{final.parent.name}.checkpoint.pt")
    users = [store / ".notes.0123abcd", store / "report" / ".notes.tmp", store / "runs" / ".DS_Store"]
    for path in left + users:
        path.write_text("half")
    finished.run("train", "tiny.yaml")
    assert [path for path in left + users if path.exists()] == users


def test_a_dead_launchs_channel_goes_with_the_next_launch_into_its_store(tmp_path):
    def opened(store):
        job = make_job("demo", str(tmp_path / store))
        channel = Channel(job.options.launch)
        return channel, channel.open(job)

    (dead, dead_log), (living, living_log), (other, other_log) = opened("a"), opened("a"), opened("b")
    dead_log.close(), other_log.close()
    with living_log, opened("a")[1]:
        assert (dead.exists, living.exists, other.exists) == (False, True, True)
