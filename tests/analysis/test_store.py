import io
import shutil
from itertools import product

import pandas as pd
import pytest
from rich.console import Console

from gensweep.analysis.reporting import write_report
from tests.analysis import obvious
from tests.analysis.stores import Store, run_id

LRS, WIDTHS = zip(*product([0.1, 0.2, 0.3], [8, 12, 16]), strict=True)
GAPS = [0.10, 0.35, 0.20, 0.15, 0.50, 0.45, 0.30, 0.25, 0.40]
SOTL = [1.0, 5.0, 6.0, 2.0, 9.0, 3.0, 4.0, 7.0, 8.0]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store", {"control": ["lr", "width"]})
    for number in range(9):
        store.add(number, GAPS[number], SOTL[number], lr=LRS[number], width=WIDTHS[number])
    return store


def test_states_that_no_run_has_are_not_mentioned(store, report):
    text = report(store.path).text
    assert "Converged: 9 runs." in text and "Diverged" not in text and "Missed the milestone" not in text


def test_diverged_runs_are_left_out_and_slow_ones_kept_unless_asked(store, report):
    store.add(10, None, 99.0, state="diverged", lr=9, width=8)
    store.add(11, 0.9, 0.5, state="max_epochs", lr=0.01, width=8)
    made = report(store.path)
    assert made.row("control", "sotl").tau_gap == pytest.approx(obvious.tau([*SOTL, 0.5], [*GAPS, 0.9]))
    assert "Diverged: 1 run, left out" in made.text
    assert "(max_epochs): 1 run, kept" in made.text
    strict = report(store.path, "--converged-only")
    assert strict.row("control", "sotl").tau_gap == pytest.approx(obvious.tau(SOTL, GAPS))
    assert "(max_epochs): 1 run, left out" in strict.text
    assert strict.runs.left_out.dropna().tolist() == ["diverged", "max_epochs"]


def test_a_measure_that_sees_the_test_set_is_pointed_out(store, report):
    store.measure(0, *({"measure": f"sign_stiffness_train_{name}", "value": 1.0} for name in ("train", "test")))
    assert "cannot predict the gap without it: sign_stiffness_train_test." in " ".join(report(store.path).text.split())


def test_an_unfinished_store_says_what_is_missing(store, report):
    for number in range(10, 15):
        store.plan(number, lr=number, width=8)
    store.measure(10, {"measure": "sotl", "value": 1.0})  # written, but the run's own file is not
    store.attempt(11, "0001-ffffffff", "failed", error="earlier")
    store.attempt(11, "0002-00000000", "running")
    store.attempt(12, "0001-00000000", "running", age=600)
    store.attempt(13, "0001-00000000", "failed", error="[red]out of memory")
    store.attempt(14, "0001-00000000", "stopped")
    made = report(store.path)
    assert made.runs.state.tolist()[9:] == ["pending", "running", "pending", "failed", "pending"]
    assert made.runs.lr.tolist()[9:] == [10, 11, 12, 13, 14]
    assert made.runs.sotl.count() == made.row("control", "sotl").runs == 9
    assert "Missing: 3 pending, 1 running, 1 failed" in made.text
    assert f"{run_id(13)} ([red]out of memory)" in made.text


def test_a_store_with_no_results_gives_nulls(tmp_path, report):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    bare = report(store.path)
    assert bare.runs.empty
    assert {"run_id", "group", "state", "epochs", "test_accuracy", "gap"} <= set(bare.runs)
    assert {"group", "measure", "runs", "ncmi_min", "ncmi_mean", "tau_gap", "tau_tse_ema"} <= set(bare.statistics)
    store.plan(1, lr=0.1)
    row = report(store.path).row("control", "sotl")
    assert row.runs == 0
    assert row[["ncmi_min", "ncmi_mean", "tau_gap"]].isna().all()
    assert "fewer than two runs" in row.reason


def test_a_shared_run_stands_once_in_each_group_under_that_groups_axes(store, report):
    store.manifest["axes"]["twin"] = ["width"]
    for number in [*range(9), 0]:
        store.plan(number, "twin", lr=LRS[number], width=WIDTHS[number], model="mlp")
    made = report(store.path)
    each = [obvious.ncmi(SOTL, GAPS, LRS), obvious.ncmi(SOTL, GAPS, WIDTHS)]
    assert made.row("control", "sotl").ncmi_mean == pytest.approx(sum(each) / 2)
    assert made.row("twin", "sotl").ncmi_mean == pytest.approx(each[1])
    assert len(made.runs) == 18
    assert "Converged: 9 runs" in made.text
    assert report(store.path, "--group", "lr").statistics.runs.tolist() == [3, 3, 3]


def test_earlier_sweeps_count_only_when_asked_for(store, report):
    for number in range(9):
        store.finish(number, GAPS[number], lr=LRS[number], width=WIDTHS[number])
        store.add(20 + number, GAPS[number], -SOTL[number], listed=False, lr=LRS[number], width=WIDTHS[number], depth=3)
    store.add(40, 0.1, 1.0, "old", listed=False, lr=0.1)
    made = report(store.path)
    assert len(made.runs) == 9
    assert "Not covered: 10 results of earlier sweeps" in made.text
    everything = report(store.path, "--all-runs")
    assert everything.statistics[["group", "runs"]].to_numpy().tolist() == [["control", 18], ["old", 1]]
    assert everything.row("control", "sotl").hparams == "lr,width,depth"
    assert "19 runs, 9 of sweep 'trial', as last launched, and 10 of earlier ones." in everything.text


def test_settings_of_one_measure_are_never_mixed(store, report, command):
    for number in range(9):
        rows = [{"measure": "tse_ema", "settings": {"gamma": 0.9, "n": 1}, "value": SOTL[number]}]
        if number < 4:
            rows.append({"measure": "tse_ema", "settings": {"n": 1.0, "gamma": 0.5}, "value": -GAPS[number]})
        store.measure(number, {"measure": "sotl", "value": SOTL[number], "standard_error": 0.5}, *rows)
    made = report(store.path)
    assert made.statistics.measure.tolist() == ["sotl", "tse_ema[gamma=0.5]", "tse_ema[gamma=0.9]"]
    assert made.statistics.runs.tolist() == [9, 4, 9]
    assert made.row("control", "tse_ema[gamma=0.5]").tau_gap == -1
    assert "several settings" in made.row("control", "sotl").reason
    assert set(made.runs.sotl_standard_error) == {0.5}
    assert len(report(store.path, "--measures", "tse_ema").statistics) == 2
    chosen = report(store.path, "--measures", "sotl,tse_ema[gamma=0.5]")
    assert chosen.row("control", "sotl").tau_tse_ema == pytest.approx(-obvious.tau(SOTL[:4], GAPS[:4]))
    command(store.path, "--measures", "sotl,tse_ema[gamma=0.5]", "--thesis-tables")
    assert "from the 4 runs that have both" in (store.path / "report/report.html").read_text()


def test_a_run_without_a_value_is_left_out_of_that_measure_with_the_reason(store, report):
    store.measure(0, {"measure": "sotl", "reason": "the margin is negative"}, {"measure": "added", "value": 1.0})
    store.file(f"measures/{run_id(1)}.parquet").unlink()
    made = report(store.path)
    assert made.row("control", "sotl").tau_gap == pytest.approx(obvious.tau(SOTL[2:], GAPS[2:]))
    assert made.statistics.runs.tolist() == [7, 1]
    assert "sotl has no value for 2 runs: the margin is negative (1); not measured yet (1)" in made.text


@pytest.mark.parametrize(("version", "is_doubted"), [("0.1.0", True), ("0.2.0", False)])
def test_notes_and_the_first_releases_faults_reach_the_report(store, report, version, is_doubted):
    path = store.file(f"runs/{run_id(0)}.parquet")
    made_with = {"settings": '{"optimizer.code": "a"}', "versions": f'{{"gensweep": "{version}"}}', "note": "one\ntwo"}
    pd.read_parquet(path).assign(**made_with).to_parquet(path)
    text = report(store.path).text
    assert f"The note on 1 run ({run_id(0)}): two." in text and "your own network" not in text
    assert ("made 1 run of your own optimiser, and gave no closure" in text) == is_doubted


def test_the_newest_version_of_a_measure_counts_only_its_own_nulls(store, report):
    for number in range(9):
        old = {"measure": "sotl", "settings": {"code": "old"}, "reason": "a bug"}
        new = {"measure": "sotl", "settings": {"code": "new"}, "value": SOTL[number] if number else None}
        store.measure(number, old, new)
    text = report(store.path).text
    assert "sotl has no value for 1 run:" in text and "a bug" not in text


def test_a_measure_that_raised_is_reported_with_its_error_until_a_later_try_succeeds(store, report):
    for number in (0, 1):
        store.attempt(number, "0001-abababab", "failed", error="the measure mine raised KeyError")
    store.attempt(0, "0002-cdcdcdcd", "done")
    made = report(store.path)
    assert f"The last try at measuring failed: {run_id(1)} (the measure mine raised KeyError)." in made.text
    assert set(made.runs.state) == {"converged"}


def test_measures_that_lack_values_for_one_reason_share_a_sentence(store, report):
    store.measure(0, *({"measure": name, "value": 1.0} for name in ("sotl", "first", "second")))
    assert "first, second have no value for 8 runs: not measured yet (8)." in report(store.path).text


def test_stray_files_are_ignored_and_damaged_ones_named_and_nothing_changes(store, report):
    for stray in ["runs/.DS_Store", f"runs/{run_id(3)}.parquet.tmp", "runs/notes.parquet", "attempts/.DS_Store"]:
        store.file(stray).write_text("stray")
    damaged = [f"runs/{run_id(0)}.parquet", f"runs/{run_id(1)}.parquet", f"measures/{run_id(2)}.parquet"]
    store.file(damaged[0]).write_bytes(store.file(damaged[0]).read_bytes()[:100])
    shutil.copy(store.file(f"runs/{run_id(5)}.parquet"), store.file(damaged[1]))
    store.file(damaged[2]).write_bytes(b"")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in store.path.rglob("*")}

    before = contents()
    made = report(store.path, "--all-runs")
    assert f"Unreadable, and left out: {', '.join(damaged)}." in made.text
    assert made.runs.state.tolist()[:3] == ["unreadable", "unreadable", "converged"]
    assert made.row("control", "sotl").tau_gap == pytest.approx(obvious.tau(SOTL[3:], GAPS[3:]))
    assert contents() == before


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [('{"format": 2, "runs": 0}', "format 2"), ("{", "damaged"), ('{"format": 1, "runs": [{}]}', "damaged")],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(store, refusal, manifest, cause):
    store.file("store.json").write_text(manifest)
    assert cause in refusal(store.path).replace(str(store.path), "")


def test_the_report_goes_into_the_store_by_default(store, command):
    command(f"{store.path}/")
    assert {"report.html", "runs.csv", "statistics.csv"} <= {path.name for path in (store.path / "report").iterdir()}


def test_source_and_out_can_be_uris(store, tmp_path):
    write_report(store.path.as_uri(), (tmp_path / "a/b").as_uri(), Console(file=io.StringIO()))
    assert pd.read_csv(tmp_path / "a/b/statistics.csv").tau_gap[0] == pytest.approx(obvious.tau(SOTL, GAPS))


def test_runs_csv_can_be_analysed_again(store, report, tmp_path):
    store.add(10, 0.9, 0.5, state="max_epochs", lr=0.01, width=8)
    store.plan(11, lr=0.02, width=8)
    first = report(store.path, "--converged-only")
    shutil.copy(tmp_path / "out/runs.csv", tmp_path)
    pd.testing.assert_frame_equal(report("runs.csv", "--converged-only").statistics, first.statistics)


def test_the_settings_in_runs_csv_stay_settings(report, tmp_path):
    store = Store(tmp_path / "store", {"control": ["momentum", "model.blocks"]})
    for number in range(9):
        settings = {"momentum": LRS[number], "model.blocks": WIDTHS[number], "lr": 0.1, "batch_size": 32, "seed": 0}
        store.add(number, GAPS[number], SOTL[number], **settings)
    first = report(store.path)
    shutil.copy(tmp_path / "out/runs.csv", tmp_path)
    pd.testing.assert_frame_equal(report("runs.csv").statistics, first.statistics)


@pytest.mark.parametrize(("precision", "axes"), [("float32", "lr,width"), ("bf16", "lr,width,precision")])
def test_runs_from_before_precision_existed_are_float32(tmp_path, report, precision, axes):
    store = Store(tmp_path / "store", {"control": ["lr", "width"]})
    for number in range(9):
        store.add(number, GAPS[number], SOTL[number], lr=LRS[number], width=WIDTHS[number], precision=precision)
    store.add(20, 0.1, 1.0, listed=False, lr=0.4, width=8)
    made = report(store.path, "--all-runs")
    assert made.runs.precision.tolist() == [precision] * 9 + ["float32"]
    assert made.row("control", "sotl").hparams == axes


def test_a_users_measure_named_precision_is_kept_apart_from_the_setting(tmp_path, report):
    store = Store(tmp_path / "store", {"control": ["lr", "precision"]})
    for number in range(6):
        settings = {"lr": LRS[3 * (number // 2)], "precision": ["float32", "bf16"][number % 2]}
        store.plan(number, measures=["precision"], **settings)
        store.measure(number, {"measure": "precision", "value": SOTL[number]})
        store.finish(number, GAPS[number], **settings)
    made = report(store.path)
    assert made.runs.precision.tolist() == SOTL[:6] and made.runs.training_precision.tolist() == ["float32", "bf16"] * 3
    assert made.row("control", "precision").hparams == "lr,training_precision"
