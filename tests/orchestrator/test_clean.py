"""`gensweep clean`, on stores that were really trained."""

import io
import json
import shutil
import subprocess
import sys

import pytest

import gensweep
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.store import Store
from gensweep.worker.store.lease import hold, holder
from gensweep.worker.store.manifest import require_manifest, write_manifest
from tests.orchestrator.lab import snapshot
from tests.orchestrator.two_stores import contents, run_with

EVERYTHING = ["--old-sweeps", "--snapshots", "--optimizer-state", "--images", "--set-aside"]
OTHER_ATTEMPT = "0000-0000000a"


def put(store, *paths):
    for path in paths:
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_bytes(b"x" * 1000)
    return set(paths)


def launch_only(store, *changes):
    """As if the last launch had named other runs: the first one, with each of these changes."""
    manifest = require_manifest(store := Store(str(store)))
    runs = [Run(RunConfig.from_settings(manifest["runs"][0]["settings"] | each), "all", ()) for each in changes]
    write_manifest(store, "later", {"all": []}, runs, {})


def removed_by(typed, store, *flags):
    before, numbers = contents(store), gensweep.load(store, all_runs=True).to_csv()
    said = typed("clean", store, *flags, "--yes")
    after = contents(store)
    assert after.items() <= before.items() and gensweep.load(store, all_runs=True).to_csv() == numbers
    return before.keys() - after.keys(), said


def files(store, *patterns):
    return {str(path.relative_to(store)) for pattern in patterns for path in store.glob(pattern)}


def test_by_default_it_takes_only_what_nothing_can_use(here, typed):
    store = here / "a"
    done, unfinished, lost = (run_with(store, lr) for lr in (0.01, 0.02, 0.04))
    (store / f"runs/{unfinished}.parquet").unlink()
    shutil.rmtree(store / "attempts" / unfinished)
    next(store.glob(f"weights/{lost}/*/final.pt")).unlink()
    leftovers = ("attempts/{}/" + OTHER_ATTEMPT + ".checkpoint.pt", "weights/{}/" + OTHER_ATTEMPT + "/epoch2.pt")
    useless = put(store, *(path.format(done) for path in leftovers), ".store.json.0123abcd", "runs/.x.parquet.0123abcd")
    put(store, *(path.format(run_id) for path in leftovers for run_id in (unfinished, lost)))
    put(store, "notes.txt", ".notes.txt.0123abcd", "weights/mine.pt", "images/mnist.npz", "damaged/runs/x.parquet.ab12")
    gone, said = removed_by(typed, store)
    assert gone == useless and "Removed 4 files (4.0 kB)" in said and "with --snapshots" in said
    assert not (store / f"weights/{done}/{OTHER_ATTEMPT}").exists()


def test_it_removes_nothing_until_it_is_told_to(here, typed, monkeypatch):
    before = snapshot(here / "a")
    assert "Would remove 6 files" in typed("clean", "a", "--snapshots", "--dry-run", "--yes")
    monkeypatch.setattr("sys.stdin", io.StringIO("\nno\n"))
    for _ in range(2):
        assert "Nothing was removed" in typed("clean", "a", "--snapshots")
    assert "give --yes" in typed("clean", "a", "--snapshots", status=2)
    with hold(Store("a"), "0" * 16):
        assert "already launching" in typed("clean", "a", "--snapshots", "--yes", status=2)
        assert "refuses until it has ended" in typed("clean", "a", "--snapshots", "--dry-run")
    assert "is not a store" in typed("clean", ".", "--yes", status=2)
    assert snapshot(here / "a") == before

    monkeypatch.setattr("builtins.input", lambda _: "y" if holder(Store("a")) else "no lease")
    assert "Removed 6 files" in typed("clean", "a", "--snapshots")


def test_each_flag_takes_its_own_files_and_says_what_that_costs(here, typed):
    store = here / "a"
    images = put(store, "images/mnist.npz", "images/mnist.json")
    aside = put(store, "damaged/runs/x.parquet.ab12", "replaced/2026/measures/x.parquet")
    put(store, "damaged/versions.json.ab12")
    for flag, wanted, cost in [
        ("--snapshots", files(store, "weights/*/*/epoch[24].pt"), "Its next launch would train them again"),
        ("--optimizer-state", files(store, "weights/*/*/optimizer.ckpt"), "3 runs may then start over"),
        ("--images", images, "must then download"),
        ("--set-aside", aside, "gone for good"),
    ]:
        gone, said = removed_by(typed, store, flag)
        assert gone == wanted and cost in said
    assert "Nothing to remove" in typed("clean", store, *EVERYTHING)


def test_after_all_flags_the_last_sweep_needs_no_training(here, lab, typed):
    store, kept = here / "a", run_with(here / "a", 0.01)
    launch_only(store, {})
    old = {path for path in files(store, "weights/*/*/*") if kept not in path}
    old |= put(store, *(f"attempts/{'f' * 16}/{OTHER_ATTEMPT}.{kind}" for kind in ("checkpoint.pt", "losses.json")))
    gone, said = removed_by(typed, store, "--old-sweeps")
    assert gone == old and "2 runs of earlier sweeps" in said and "would start over" in said
    removed_by(typed, store, *EVERYTHING)
    sweep = (here / "small.yaml").read_text().replace(", snapshots: [2, 4], measure_at: snapshots", "")
    (here / "later.yaml").write_text(sweep)
    lab.run("train", "later.yaml", "--store", store, "--set", "lr=0.01", "--set", "measures=[sotl,margin]")
    assert not lab.epochs_begun() and gensweep.load(store)[["margin", "sotl@2"]].notna().all(axis=None)


def test_it_spares_the_run_from_which_an_unfinished_one_goes_on(here, typed):
    store, origin = here / "a", run_with(here / "a", 0.01)
    launch_only(store, {"max_epochs": 9})
    others = {path for path in files(store, "weights/*/*/*") if origin not in path}
    gone, said = removed_by(typed, store, *EVERYTHING)
    assert gone == others and "the files of 1 run, which the last sweep still needs" in said
    plan = typed(
        "train", "small.yaml", "--store", store, "--set", "lr=0.01", "--set", "max_epochs=9", "--dry-run", "--json"
    )
    assert [run["reused_epochs"] for run in json.loads(plan)] == [6]


def test_it_spares_runs_that_await_measures_or_mending_and_follows_no_link(here, typed):
    store = here / "a"
    waiting, damaged, linked = (run_with(store, lr) for lr in (0.01, 0.02, 0.04))
    (store / f"snapshot_measures/{waiting}.parquet").unlink()
    (store / f"runs/{damaged}.parquet").write_text("torn")
    (store / "weights" / linked).rename(here / "shared")
    (store / "weights" / linked).symlink_to(here / "shared")
    (store / "replaced").symlink_to(here / "b")
    before = snapshot(here)
    assert "in linked folders" in typed("clean", store, *EVERYTHING, "--yes")
    assert snapshot(here) == before


def test_it_works_on_a_disk_that_has_no_room_for_its_lease(here, lab):
    own_mounts = ["unshare", "--map-root-user", "--mount", "bash", "-ec"]
    (here / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "mount -t tmpfs x disk"]).returncode:
        pytest.skip("this user cannot mount a small disk in a namespace")
    script = """
        mount -t tmpfs -o size=2m x disk; cp -r a disk; ! cat /dev/zero > disk/filler
        "$0" -m gensweep clean disk/a --snapshots --yes; cp -r disk/a cleaned
    """
    subprocess.run([*own_mounts, script, sys.executable], env=lab.environment, check=True)
    assert contents(here / "a").keys() - contents(here / "cleaned").keys() == files(here / "a", "*/*/*/epoch[24].pt")
