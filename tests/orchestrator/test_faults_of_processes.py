import os
import signal

from tests.orchestrator.lab import is_alive, results, until


def test_however_and_whenever_a_launch_is_ended_nothing_is_left_and_the_next_goes_on(lab, unbroken):
    words = ["launch", "tiny.yaml", "--only", "lr=0.01", "--checkpoint-every", 0]
    lab.hold(2)
    for number, sign in [(signal.SIGTERM, "Store:"), (signal.SIGINT, "Running on")]:
        launch = lab.start(*words)
        launch.says(sign)
        processes = until(launch.descendants)
        launch.process.send_signal(number)
        assert "To resume" in launch.ends(130)
        until(lambda processes=processes: not any(map(is_alive, processes)))

    lab.hold(4)
    launch = lab.start(*words)
    lab.told_of(lab.held()[0])
    processes, since = launch.descendants(), len(lab.epochs_begun())
    launch.process.kill()

    launch = lab.start(*words)
    lab.held(since=since)
    lab.hold(8)
    lab.told_of(lab.held()[0])
    processes += launch.descendants()
    launch.driver().kill()
    launch.says("resumed after epoch 4")
    assert "The driver was killed" in launch.ends(1)
    until(lambda: not any(map(is_alive, processes)))

    lab.release()
    assert "resumed after epoch 8" in lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken


def test_a_second_launch_attaches_or_says_who_holds_the_store_and_a_killed_trial_resumes(lab, unbroken):
    lab.hold(4)
    words = ["launch", "tiny.yaml", "--checkpoint-every", 0]
    first = lab.start(*words)
    trial = lab.held()[0]
    second, other = lab.start(*words), lab.start(*words, "--set", "lr=0.5")
    second.says("Attached")
    assert f"Process {first.driver().pid} on " in other.ends(2)

    until(lambda: list(lab.store.glob(f"attempts/{trial['run_id']}/*.checkpoint.pt")))
    os.kill(trial["pid"], signal.SIGKILL)
    lab.release()
    assert all("3 of 3 runs done." in command.ends(0) for command in (first, second))
    assert [entry["epoch"] for entry in lab.epochs_begun() if entry["run_id"] == trial["run_id"]].count(0) == 1
    assert results(lab.store) == unbroken


def test_runs_that_run_out_of_memory_are_tried_thrice_while_the_others_go_on(lab, unbroken):
    cues = [lab.cues / "raise-0.01", lab.cues / "die-0.02"]
    for cue in cues:
        cue.touch()
    assert "1 of 3 runs done, and 2 failed" in lab.run("launch", "tiny.yaml", status=1)
    raised, killed, spared = lab.status()
    assert [row["state"] for row in (raised, killed, spared)] == ["failed", "failed", "max_epochs"]
    assert "allocate" in raised["error"]
    assert "sitecustomize.py" in raised["traceback"]
    assert "out of memory" in killed["error"]
    assert raised["error"] in lab.run("status", lab.store)
    for row in (raised, killed):
        assert sum((e["run_id"], e["epoch"]) == (row["run_id"], 2) for e in lab.epochs_begun()) == 3

    cues[1].unlink()
    assert "2 of 3 runs done, and 1 failed" in lab.run("train", "tiny.yaml", status=1)
    cues[0].unlink()
    lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken
