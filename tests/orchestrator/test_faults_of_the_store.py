import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.orchestrator.lab import results, snapshot, until


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def forget(store, run_id):
    for path in store.glob(f"*/{run_id}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_a_store_that_is_away_for_a_while_is_waited_for(lab, unbroken):
    lab.hold(3)
    train = lab.start("train", "tiny.yaml")
    lab.held()
    away = lab.store.rename(lab.folder / "away")
    lab.release()
    train.says("is not there")
    assert not lab.store.exists()
    away.rename(lab.store)
    train.ends(0)
    assert results(lab.store) == unbroken


def test_one_that_stays_away_ends_the_launch_and_fails_no_run(lab, unbroken):
    lab.hold(3)
    launch = lab.start("launch", "tiny.yaml", "--patience", 1)
    lab.held()
    away = lab.store.rename(lab.folder / "away")
    lab.release()
    error = launch.ends(1).splitlines()[-1]
    assert error.startswith("Error: ")
    assert str(lab.store) in error
    away.rename(lab.store)
    assert {row["state"] for row in lab.status()} == {"pending"}
    lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("No space left", "mount -o remount,size=$(($(du -sk disk | cut -f1) + 28))k disk"),
        ("Read-only", "mount -o remount,ro disk"),
    ],
)
def test_a_full_or_read_only_disk_is_named_and_harms_nothing(finished, unbroken, cause, fault):
    lab, own_mounts = finished, ["unshare", "--map-root-user", "--mount", "bash", "-ec"]
    (lab.folder / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "mount -t tmpfs x disk"], cwd=lab.folder).returncode:
        pytest.skip("this user cannot mount a small disk in a namespace")
    forget(lab.store, lab.status()[0]["run_id"])
    before = results(lab.store)
    script = f"""
        mount -t tmpfs x disk; mv runs/tiny disk; {fault}
        "$0" -m gensweep train tiny.yaml --store disk/tiny --patience 0 || status=$?
        cp -r disk/tiny runs; exit $status
    """
    ended = subprocess.run(
        [*own_mounts, script, sys.executable], cwd=lab.folder, env=lab.environment, capture_output=True, text=True
    )
    assert ended.returncode == 1
    assert cause in ended.stderr
    assert ended.stderr.count("\n") == 1
    assert results(lab.store) == before
    lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken


def test_damaged_files_are_named_and_set_aside_and_strays_are_ignored(finished, unbroken):
    lab = finished
    sealed, unsealed, half_trained = (row["run_id"] for row in lab.status())
    forget(lab.store, half_trained)
    lab.hold(3)
    train = lab.start("train", "tiny.yaml")
    lab.held()
    train.process.send_signal(signal.SIGINT)
    train.ends(130)
    lab.release()
    damaged = [
        lab.store / "store.json",
        lab.store / "runs" / f"{sealed}.parquet",
        lab.store / "measures" / f"{sealed}.parquet",
        lab.store / "curves" / f"{unsealed}.parquet",
        *lab.store.glob(f"attempts/{unsealed}/*.result.json"),
        *lab.store.glob(f"attempts/{half_trained}/*.checkpoint.pt"),
    ]
    for path in damaged:
        truncate(path)
    for folder in [lab.store, *(path for path in lab.store.rglob("*") if path.is_dir())]:
        (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (lab.store / "leases" / "notes.json").write_text("[]")
    (lab.store / "attempts" / sealed / "Thumbs.db").touch()

    since = len(lab.epochs_begun())
    output = lab.run("train", "tiny.yaml")
    assert len(damaged) == 6
    assert all(f"{path.relative_to(lab.store)} was damaged" in output for path in damaged)
    assert {entry["run_id"] for entry in lab.epochs_begun()[since:]} == {unsealed, half_trained}
    assert results(lab.store) == unbroken


def test_other_images_under_the_same_name_are_refused(finished):
    lab, picture = finished, finished.folder / "picture.png"
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(picture)
    (lab.folder / "other").mkdir()
    for split in ("train", "test"):
        table = pd.DataFrame({"img": [{"bytes": picture.read_bytes()}] * 4, "label": range(4)})
        table.to_parquet(lab.folder / "other" / f"{split}.parquet")
    before = snapshot(lab.store)
    for command in ("launch", "train"):
        assert "other digits images" in lab.run(command, "tiny.yaml", "--data", "other", "--set", "lr=0.5", status=2)
    assert snapshot(lab.store) == before


def test_a_store_of_a_newer_format_is_refused(finished):
    lab, manifest = finished, finished.store / "store.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    before = snapshot(lab.store)
    for words in (["launch", "tiny.yaml"], ["status", lab.store], ["report", lab.store]):
        assert "format 99" in lab.run(*words, status=2)
    assert snapshot(lab.store) == before


def test_a_stop_from_another_machine_gets_through_the_caches_of_nfs(lab):
    lab.hold(3)
    train = lab.start("train", "tiny.yaml", program=("-m", "tests.worker.nfs"))
    (entry,) = lab.held()
    stop = lab.start("stop", lab.store)
    until(lambda: json.loads(max(lab.store.glob("attempts/*/0*.status.json")).read_text())["state"] == "stopped", 15)
    lab.release()
    assert "Stopped with 0 of 3 runs done" in train.ends(130)
    assert "Stopped." in stop.ends(0)
    assert list(lab.store.glob(f"attempts/{entry['run_id']}/*.checkpoint.pt"))
