"""`gensweep merge`, on stores that were really trained."""

import itertools
import json
import shutil
import signal

import boto3
import pandas as pd
import pytest
import torch

import gensweep
from gensweep.errors import StoreError
from gensweep.orchestrator.commands import merge
from gensweep.worker.config import DatasetSpec
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.stored import StoredImages
from gensweep.worker.store import Store
from gensweep.worker.store.lease import hold
from gensweep.worker.store.manifest import require_manifest
from tests.orchestrator.checkpoints import Folder
from tests.orchestrator.lab import results, snapshot
from tests.orchestrator.test_old_stores import STORES
from tests.orchestrator.test_s3 import CREDENTIALS, REGION, endpoint
from tests.orchestrator.two_stores import change_rows, contents, run_with

__all__ = ["endpoint"]  # a fixture


def numbers(source):
    return gensweep.load(source).to_csv(float_format="%r")


def test_the_merged_store_has_every_run_once_and_serves_every_command(here, lab, typed):
    before = snapshot(here / "a") | snapshot(here / "b")
    foreseen = typed("merge", "a", "b", "--into", "c", "--dry-run")
    assert not (here / "c").exists()
    said = typed("merge", "a", "b", "--into", "c")
    assert "4 finished runs into c: 4 new" in said and "with the same training: 1 run" in said
    assert foreseen.splitlines()[0].rpartition(":")[2] == said.splitlines()[0].rpartition(":")[2]  # the bytes
    (ours, our_weights), (theirs, their_weights) = results(here / "a"), results(here / "b")
    joined = [sorted({*one, *other}) for one, other in zip(ours, theirs, strict=True)]
    assert results(here / "c") == (joined, our_weights | their_weights)
    assert numbers("c") == numbers(["a", "b"]) and gensweep.load("c")["margin@2"].notna().sum() == 2

    merged = snapshot(here / "c")
    assert "0 new, 4 there already" in typed("merge", "a", "b", "--into", "c")
    assert snapshot(here / "c") == merged and snapshot(here / "a") | snapshot(here / "b") == before

    assert "4 of 4 runs done" in typed("status", "c")
    run_id = run_with(here / "b", 0.08)
    one, other = (gensweep.load_run(store, run_id).network(4).state_dict() for store in "bc")
    assert all(torch.equal(one[name], other[name]) for name in one)
    lab.run("train", "small.yaml", "--store", "c", "--set", "lr=[0.01,0.02,0.04,0.08]", "--set", "measures=margin")
    assert gensweep.load("c")["margin@2"].notna().all() and not lab.epochs_begun()


def test_a_report_of_both_is_that_of_the_merged_store(here, typed, monkeypatch):
    monkeypatch.setattr("gensweep.analysis.reporting.documents", lambda *_: {})
    change_rows(here / "b", "runs", run_with(here / "b", 0.04), test_loss=9.0)
    before = snapshot(here / "a") | snapshot(here / "b")
    typed("merge", "a", "b", "--into", "c")
    typed("report", "a", "b")
    typed("report", "c")
    assert "statistics.csv" in contents(here / "report") and contents(here / "report") == contents(here / "c/report")
    assert snapshot(here / "a") | snapshot(here / "b") == before


def test_of_two_trainings_of_a_run_the_first_is_kept_whole(here, typed):
    shared = run_with(here / "b", 0.04)
    change_rows(here / "b", "runs", shared, test_loss=9.0, gap=0.9)
    change_rows(here / "b", "measures", shared, value=7.0)
    said = typed("merge", "a", "b", "--into", "c")
    assert f"1 run ({shared}). Each counts once, as a has it, and with none of the measures of b" in said
    kept, own = (gensweep.load(store).set_index("run_id").loc[shared] for store in "ca")
    assert (kept.gap, kept.sotl) == (own.gap, own.sotl) and kept[["margin", "margin@2"]].isna().all()
    assert contents(here / "c/weights" / shared) == contents(here / "a/weights" / shared)

    typed("merge", "b", "--into", "d")
    assert "as d has it" in typed("merge", "a", "--into", "d")
    assert gensweep.load("d").set_index("run_id").loc[shared, ["gap", "sotl", "margin"]].tolist() == [0.9, 7, 7]


@pytest.mark.slow
def test_one_that_is_cut_short_at_any_write_is_a_store_and_ends_the_same(here, typed, monkeypatch):
    for lr in (0.01, 0.02):  # so that there are fewer writes to try
        shutil.rmtree(here / "a/attempts" / run_with(here / "a", lr))
        (here / "a/runs" / f"{run_with(here / 'a', lr)}.parquet").unlink()
    typed("merge", "a", "b", "--into", "whole")
    whole, write = (results(here / "whole"), numbers("whole")), Store.write
    monkeypatch.setattr(merge, "THREADS", 1)
    for allowed in itertools.count():
        writes = itertools.count()

        def write_or_fail(store, path, content, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise StoreError("cut short")
            write(store, path, content)

        with monkeypatch.context() as patch:
            patch.setattr(Store, "write", write_or_fail)
            try:
                merge.merge_stores(["a", "b"], "c", is_dry_run=False)
                break
            except StoreError:
                pass
        if (here / "c/store.json").exists():
            assert "are not here" not in (said := typed("status", "c")) and "missing" not in said
        typed("merge", "a", "b", "--into", "c")
        assert (results(here / "c"), numbers("c")) == whole
        shutil.rmtree(here / "c")
    assert allowed > 30


def test_an_unfinished_run_resumes_from_the_furthest_checkpoint(here, lab, typed):
    run_id, words = run_with(here / "a", 0.01), ["train", "small.yaml", "--set", "lr=0.01"]
    lab.hold(3)
    command = lab.start(*words, "--store", "far", "--checkpoint-every", 0)
    lab.store = here / "far"
    lab.told_of(lab.held()[0])
    shutil.copytree(here / "far", here / "near")
    assert "A launch is still using far" in typed("merge", "far", "--into", "c")
    lab.hold(5)
    lab.told_of(lab.held()[0])
    command.process.send_signal(signal.SIGKILL)
    command.ends(-signal.SIGKILL)
    lab.release()

    assert "furthest checkpoint of any store: 1 run" in typed("merge", "near", "far", "--into", "c")
    merged = snapshot(here / "c")
    typed("merge", "far", "near", "--into", "c")
    assert snapshot(here / "c") == merged and len(list(here.glob("c/attempts/*/*.checkpoint.pt"))) == 1
    assert [(row["state"], row["epoch"]) for row in json.loads(typed("status", "c", "--json"))] == [("pending", 5)]

    # A result without weights must be trained again, and so does not cost the checkpoint.
    typed("fetch", "a", "copy")
    assert "missing for 3 finished runs" in typed("merge", "copy", "--into", "c")
    since = len(lab.epochs_begun())
    lab.run(*words, "--store", "c")
    assert [entry["epoch"] for entry in lab.epochs_begun()[since:]] == [5]
    assert results(here / "c")[1] == {key: value for key, value in results(here / "a")[1].items() if key[0] == run_id}


def test_a_checkpoint_is_judged_by_its_saved_epochs_and_its_losses_come_along(here, typed):
    run_id = run_with(here / "a", 0.04)
    for name, (reached, saved) in {"a": (5, 1), "b": (4, 3)}.items():
        (here / name / f"runs/{run_id}.parquet").unlink()
        shutil.rmtree(here / name / "attempts" / run_id)
        store, attempt = Store(name), f"attempts/{run_id}/0001-00000000"
        store.write_json(f"{attempt}.status.json", {"state": "running", "epoch": reached})
        store.write_json(f"{attempt}.losses.json", {"losses": [1.0] * reached, "saved": saved})
        torch.save({"saved": saved}, here / name / f"{attempt}.checkpoint.pt")
    typed("merge", "a", "--into", "c")
    typed("merge", "a", "b", "--into", "c")
    typed("fetch", "c", "copy")
    assert [torch.load(path, weights_only=True) for path in here.glob("c/attempts/*/*.pt")] == [{"saved": 3}]
    for name in ("c", "copy"):
        assert [json.loads(path.read_text())["saved"] for path in here.glob(f"{name}/attempts/*/*.losses.json")] == [3]


def test_a_store_gives_a_fetched_copy_its_weights(here, typed):
    typed("fetch", "a", "copy")
    assert "a launch would train them again" in typed("merge", "copy", "--into", "c")
    assert numbers("c") == numbers("a")
    said = typed("merge", "a", "--into", "c")
    assert "3 with more measures or weights" in said and "Warning" not in said
    assert results(here / "c") == results(here / "a")


def test_damage_is_named_and_made_good_from_a_seal_or_the_other_store(here, typed):
    typed("merge", "a", "b", "--into", "whole")
    first, second, shared = (run_with(here / "a", lr) for lr in (0.01, 0.02, 0.04))
    final = next(here.glob(f"a/weights/{shared}/*/final.pt"))
    for file in (here / f"a/runs/{first}.parquet", here / f"a/measures/{second}.parquet", final):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    before = snapshot(here / "a")
    said = typed("merge", "a", "b", "--into", "c")
    assert all(name in said for name in (f"runs/{first}", f"measures/{second}", "final.pt")) and "missing" not in said
    assert results(here / "c") == results(here / "whole") and snapshot(here / "a") == before


def test_a_result_without_its_curve_is_not_sealed_as_whole(here, typed):
    run_id = run_with(here / "a", 0.01)
    shutil.rmtree(here / "a/attempts" / run_id)
    (here / f"a/curves/{run_id}.parquet").unlink()
    assert "missing for 1 finished run" in typed("merge", "a", "--into", "c")
    assert not list(here.glob(f"c/attempts/{run_id}/*.result.json")) and numbers("c") == numbers("a")


def test_no_path_that_a_store_names_is_followed(here, typed):
    first, second = run_with(here / "a", 0.01), run_with(here / "a", 0.02)
    change_rows(here / "a", "runs", first, weights="../b")
    change_rows(here / "a", "runs", second, attempt="../../../outside")
    assert f"damaged in a: runs/{second}" in typed("merge", "a", "--into", "c")
    assert not (here / "outside").exists() and pd.read_parquet("c/runs").weights.str.startswith("weights/").all()


def test_a_failure_and_the_nodes_images_come_along(here, typed):
    run_id, store = run_with(here / "a", 0.01), Store("a")
    (here / f"a/runs/{run_id}.parquet").unlink()
    shutil.rmtree(here / "a/attempts" / run_id)
    failure = {"state": "failed", "host": "node7", "error": "out of memory"}
    store.write_json(f"attempts/{run_id}/0001-00000000.status.json", failure)
    images, fingerprint = load_images(DatasetSpec("digits"))
    StoredImages(store, "digits").write(images, fingerprint)
    typed("merge", "b", "a", "--into", "c")
    assert "failed on node7: out of memory" in typed("status", "c")
    assert StoredImages(Store("c"), "digits").is_whole(fingerprint)


def test_what_cannot_be_merged_is_refused_before_anything_is_written(here, typed):
    (here / "link").symlink_to("a")
    shutil.copytree(here / "b", here / "other")
    other = Store("other")
    other.write_json("store.json", require_manifest(other) | {"fingerprints": {"digits": "0123"}})
    shutil.copytree(here / "b", here / "unrecorded")
    change_rows(here / "unrecorded", "runs", run_with(here / "b", 0.08), fingerprint="0123")
    (here / "papers").mkdir()
    (here / "papers/draft.tex").write_text("mine")
    before = snapshot(here)
    for words, cause in [
        ("a other --into c", "different digits images"),
        ("a unrecorded --into c", "different digits images"),
        ("a --into other", "different digits images"),
        ("a b --into link", "both a source and the destination"),
        ("a b --into a/all", "one inside the other"),
        ("a b --into .", "one inside the other"),
        ("a b --into papers", "neither empty nor a store"),
        ("a typo --into c", "is not a store"),
    ]:
        assert cause in typed("merge", *words.split(), status=2)
    with hold(Store("b"), "0" * 16):
        assert "already launching" in typed("merge", "a", "--into", "b", status=2)
    assert snapshot(here) == before and not (here / "c").exists()


def test_a_shard_counts_as_a_launch(here, typed):
    with hold(Store("b"), "0" * 16, "1/2", {"digits": "0123"}):
        before = contents(here / "b").keys()
        assert "already launching" in typed("merge", "a", "--into", "b", status=2)
        assert "already launching" in typed("clean", "b", "--snapshots", "--yes", status=2)
        assert "A launch is still using b" in typed("merge", "b", "--into", "c")
        assert contents(here / "b").keys() == before


def test_stores_of_the_first_release_merge_with_their_own_code_and_checkpoints(here, lab, typed):
    old = shutil.copytree(STORES / "own-code", here / "old")
    typed("merge", STORES / "format-1", old / "store", "a", "--into", "c")
    assert numbers("c") == numbers([STORES / "format-1", old / "store", "a"])
    lab.run("train", old / "sweep.yaml", "--store", "c")
    assert [entry["epoch"] for entry in lab.epochs_begun()] == [2, 3]
    assert "0 new" in typed("merge", old / "store", "--into", "c")


def test_imported_stores_merge_but_no_network_counts_twice(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path, capsys)
    for store, rows in {"one": "a.pt,0.1\nb.pt,0.2", "two": "b.pt,0.2\nc.pt,0.3", "odd": "a.pt,0.5"}.items():
        folder.store = tmp_path / store
        folder.imports(f"checkpoint,lr\n{rows}\n")
    folder.store = tmp_path / "all"
    assert "3 new" in folder.run("merge", "one", "two", "--into", "all")
    assert folder.stored_scores() == [folder.scores(folder.networks[name]) for name in "abc"]
    assert numbers("all") == numbers(["one", "two"])
    assert gensweep.load_run("all", folder.ids[2], code="parts.py").settings["lr"] == 0.3
    assert "would count twice" in folder.run("merge", "odd", "--into", "all", status=2)


@pytest.mark.slow
def test_a_bucket_is_a_source_and_a_destination_and_can_be_cleaned(here, typed, endpoint, monkeypatch):
    keys = {name.lower(): value for name, value in CREDENTIALS.items()}
    boto3.resource("s3", REGION, endpoint_url=f"http://{endpoint}", **keys).create_bucket(Bucket="lab")
    bucket = f"s3://pretend:secret@lab/b?endpoint_override={endpoint}&scheme=http&region={REGION}"
    typed("merge", "b", "--into", bucket)
    assert "secret" not in typed("merge", "a", bucket, "--into", "c")
    typed("merge", "a", "b", "--into", "whole")
    assert results(here / "c") == results(here / "whole") and numbers(["a", bucket]) == numbers("c")
    assert "Removed 2 files" in typed("clean", bucket, "--optimizer-state", "--yes")
    assert "optimisers" not in typed("clean", bucket, "--dry-run")
