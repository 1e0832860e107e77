"""Tables as trackers export them give what the clean one gives: `exports/plain.csv`, 12 configurations × 5 seeds."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError, evaluate, load
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study
from tests.analysis import obvious

EXPORTS = Path(__file__).with_name("exports")
PLAIN = pd.read_csv(EXPORTS / "plain.csv")
SMALL = pd.read_json(EXPORTS / "records.json", precise_float=True)
GAP = ("--gap", "train_acc-test_acc")
SETTINGS, RESULTS = PLAIN[["lr", "width", "seed"]], PLAIN[["train_acc", "test_acc", "sharp"]]
NUMBER = np.arange(len(PLAIN))
CONFIGURATIONS = (NUMBER // 5).tolist()


def study_of(runs, **options):
    return make_study(from_frame(runs), ReportOptions(**{"gap": "train_acc-test_acc"} | options))


def numbers_of(statistics):
    return statistics.select_dtypes("number").dropna(axis="columns")


@pytest.fixture(scope="module")
def clean():
    return numbers_of(evaluate(PLAIN, gap="train_acc-test_acc").statistics)


def assert_same(statistics, expected):
    pd.testing.assert_frame_equal(numbers_of(statistics), expected, check_like=True, check_dtype=False)


@pytest.mark.parametrize("name", ["plain.csv", "prefixed-seed.csv", "ray-tune.csv"])
def test_seeds_under_a_prefix_are_no_independent_evidence(report, clean, name):
    made = report(EXPORTS / name, *GAP)
    assert made.row("all", "sharp").tau_gap_p == pytest.approx(0.30, abs=0.01)
    assert_same(made.statistics, clean)


@pytest.mark.parametrize("flags", [[], ["--converged-only"]])
@pytest.mark.parametrize(("name", "state"), [("mlflow.csv", "failed"), ("wandb.csv", "crashed")])
def test_failed_runs_are_left_out_and_counted(report, name, state, flags):
    made = report(EXPORTS / name, *GAP, *flags)
    (row,) = made.statistics.itertuples()
    assert (row.group, row.runs, row.configurations) == ("all", 54, 12)
    assert row.tau_gap == pytest.approx(-0.235, abs=5e-4)
    assert f"did not finish: 6 {state}" in made.text


@pytest.mark.parametrize(
    ("name", "column", "said"),
    [("status-column.csv", "Status", "1 running, 1 failed"), ("optuna-states.csv", "state", "1 fail, 2 pruned")],
)
def test_only_finished_runs_count(report, name, column, said):
    done = pd.read_csv(EXPORTS / name).query(f"{column} in ['FINISHED', 'COMPLETE']")
    made = report(EXPORTS / name)
    assert made.statistics.tau_gap.tolist() == pytest.approx([obvious.tau(list(done.sharpness), list(done.gap))])
    assert said in made.text


def test_the_terminal_the_page_and_the_log_say_what_each_column_was_taken_for(command, tmp_path, caplog):
    source = EXPORTS / "settings-as-measures.csv"
    screen = " ".join(command(source, "--gap", "train_acc-val_acc").output.split())
    evaluate(load(source), gap="train_acc-val_acc")
    assert pd.read_csv(tmp_path / "report/statistics.csv").measure.tolist() == ["sharpness"]
    for text in screen, (tmp_path / "report/report.html").read_text(), caplog.text:
        assert "Taken as hyper-parameters: Learning Rate, batch_size;" in text
        assert "Taken as the gap: train_acc - val_acc. Taken as measures: sharpness." in text
        assert "Ignored as bookkeeping: Name, _step, _timestamp." in text


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("comma-in-name.csv", ["--measures", "sharpness (rho 0.1, 5 draws)"]),
        ("section-rows.csv", []),
        ("records.json", []),
    ],
)
def test_the_twelve_runs_are_scored(report, name, flags):
    made = report(EXPORTS / name, *flags)
    assert len(made.runs) == 12
    assert made.statistics.tau_gap.tolist() == pytest.approx([obvious.tau(list(SMALL.sharpness), list(SMALL.gap))])
    assert ("row 2 (a heading, 'first batch'), row 9 (a heading" in made.text) == (name == "section-rows.csv")


def test_names_with_commas_stand_in_a_list_with_others(report, tmp_path):
    SMALL.assign(**{"norm, l2": SMALL.gap, "norm": SMALL.gap}).to_csv(tmp_path / "t.csv")
    made = report("t.csv", "--measures", "norm, l2,sharpness, norm")
    assert made.statistics.measure.tolist() == ["norm, l2", "sharpness", "norm"]


def joined(settings, results, **others):
    return pd.concat([RESULTS.add_prefix(results), SETTINGS.iloc[:, ::-1].add_prefix(settings)], axis=1).assign(
        **others
    )


SUMMARIES = RESULTS.assign(_step=NUMBER, _runtime=NUMBER, odd=np.nan).to_dict("records")
SHAPES = {
    "W&B's API": pd.DataFrame(
        {
            "summary": [each | {"_wandb": {"runtime": 9}, "plot": {"_type": "image", "size": 9}} for each in SUMMARIES],
            "config": [{"optim": {"lr": lr}, "width": w, "seed": seed} for lr, w, seed in SETTINGS.to_numpy().tolist()],
            "name": [f"run-{number}" for number in NUMBER],
        }
    ),
    "MLflow's search_runs": joined("params.", "metrics.", status="FINISHED", experiment_id="7", end_time=NUMBER)
    .astype({"params.lr": str, "params.seed": str})
    .assign(**{"tags.queue": NUMBER, "metrics.system/cpu": NUMBER, "metrics.lr": NUMBER, "params.wd": "None"}),
    "MLflow's page": PLAIN.assign(**{"Start Time": NUMBER, "Duration": NUMBER, "Run ID": NUMBER, "Status": "FINISHED"}),
    "Optuna": joined("params_", "user_attrs_", number=NUMBER, value=PLAIN.test_acc, state="COMPLETE").assign(
        duration=pd.to_timedelta(NUMBER, "s"), intermediate_values_3=NUMBER
    ),
    "Ray Tune": joined(
        "config/train_loop_config/", "", status="TERMINATED", lr=NUMBER / 1000, time_since_restore=NUMBER
    )
    .rename(columns={"config/train_loop_config/lr": "config/lr"})
    .assign(**{"config/gpu": NUMBER % 7, "config/tag": [f"job {n}" for n in NUMBER], "config/slot": NUMBER}),
}
SAVE = {
    "csv": pd.DataFrame.to_csv,
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": lambda runs, path: runs.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.slow
@pytest.mark.parametrize("ending", SAVE)
@pytest.mark.parametrize("shape", SHAPES)
def test_an_export_gives_the_clean_result(report, clean, tmp_path, shape, ending):
    SAVE[ending](SHAPES[shape], tmp_path / f"t.{ending}")
    assert_same(report(f"t.{ending}", *GAP).statistics, clean)


def test_the_runs_csv_of_an_export_gives_its_result_again(report, tmp_path):
    first = report(EXPORTS / "mlflow.csv", *GAP)
    assert "params.lr" in first.runs and "lr" not in first.runs
    (tmp_path / "out/runs.csv").rename(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(report("t.csv", "--measures", "sharp").statistics, first.statistics)


def test_ray_tunes_result_json_is_taken_at_each_trials_last_iteration(report, clean, tmp_path):
    lines = [
        RESULTS.iloc[run].mul(step / 3).round(4).to_dict()
        | {"trial_id": f"t{run}", "training_iteration": step, "config": SETTINGS.iloc[run].to_dict()}
        for run in NUMBER
        for step in (1, 2, 3)
    ]
    (tmp_path / "result.json").write_text("\n".join(map(json.dumps, lines)))
    made = report("result.json", *GAP)
    assert_same(made.statistics, clean)
    assert "last training_iteration: 120 rows left out" in made.text


def test_the_epoch_at_which_a_run_ended_makes_no_log():
    runs = PLAIN.drop(columns=["seed", "lr", "width"]).assign(run=PLAIN.seed, epoch=NUMBER)
    assert len(study_of(runs).groups[0].gap) == 60


def test_flags_name_a_column_with_or_without_its_prefix():
    runs = joined("params.", "metrics.")
    short = study_of(runs, group="width", hparams=("lr",), measures=("sh*",))
    full = {"group": "params.width", "hparams": ("params.*",), "measures": ("metrics.sharp",)}
    for study in short, study_of(runs, gap="metrics.train_acc-metrics.test_acc", **full):
        assert study.options.gap == "metrics.train_acc - metrics.test_acc"
        assert [group.name for group in study.groups] == list(map(str, PLAIN.width.unique()))
        assert list(study.groups[0].measures) == ["metrics.sharp"]
        assert study.groups[0].configurations.nunique() == PLAIN.lr.nunique()


def test_columns_that_differ_only_in_their_prefix_stay_apart():
    runs = joined("params.", "metrics.").rename(columns={"metrics.sharp": "metrics.width"})
    (group,) = study_of(runs).groups
    assert (list(group.hparams), list(group.measures)) == (["params.lr", "params.width"], ["metrics.width"])
    with pytest.raises(AnalysisError, match=r"may be column 'metrics.width' or 'params.width'"):
        study_of(runs, measures=("width",))


def test_the_thesis_columns_are_found_under_a_prefix():
    runs = load("thesis").query("group == 'control'")[["lr", "width", "gap", "tse_ema", "initial_grad_variance"]]
    runs.attrs = {}
    export = runs.rename(columns=lambda name: f"{'params' if name in ('lr', 'width') else 'metrics'}.{name}")
    ours, expected = evaluate(export), evaluate(runs)
    assert_same(ours.statistics, numbers_of(expected.statistics))
    assert [table.name for table in ours.tables] == ["group_1", "within_lr_1"]
    assert ours.verdicts.holds.tolist() == expected.verdicts.holds.tolist()


def test_a_measure_is_not_mistaken_for_a_word_in_its_name():
    fractions = ["seed_variance", "spread_of_seed", "time_to_fit", "params_norm", "value", "value_sensitivity", "alpha"]
    counts = ["steps_to_fit", "step_count", "flips_per_seed", "seed_disagreements", "state_changes"]
    study = study_of(PLAIN.assign(**dict.fromkeys(fractions, PLAIN.sharp), **dict.fromkeys(counts, NUMBER)))
    assert list(study.groups[0].measures) == ["sharp", *fractions, *counts]
    assert study.groups[0].configurations.tolist() == CONFIGURATIONS


def test_bookkeeping_is_scored_when_it_is_asked_for():
    study = study_of(load(EXPORTS / "ray-tune.csv"), measures=("pid", "time_t*"))
    assert list(study.groups[0].measures) == ["pid", "time_this_iter_s", "time_total_s"]


def test_a_setting_of_unknown_name_is_found_by_the_seeds_that_it_sets_apart():
    study = study_of(PLAIN.rename(columns={"width": "rho"}))
    (group,) = study.groups
    assert (list(group.hparams), list(group.measures)) == (["lr", "rho"], ["sharp"])
    assert group.configurations.tolist() == CONFIGURATIONS
    assert "set apart runs that share a seed: rho" in " ".join(study.notes)


@pytest.mark.parametrize(
    "label", [NUMBER % 7, PLAIN.seed + 100, [f"{run.lr}-{run.seed}" for run in PLAIN.itertuples()]]
)
def test_a_label_among_the_settings_does_not_split_a_configuration(label):
    study = study_of(joined("config/", "").rename(columns={"config/width": "config/rho"}).assign(**{"config/x": label}))
    assert list(study.groups[0].hparams) == ["config/lr", "config/rho"]
    assert study.groups[0].configurations.tolist() == CONFIGURATIONS
    assert "Ignored as bookkeeping: config/x." in study.notes


def test_real_settings_are_not_taken_for_labels():
    drawn = pd.DataFrame(np.random.default_rng(0).integers(4, size=(60, 4)), columns=["a", "b", "c", "seed"])
    own_seeds = SETTINGS.assign(a=NUMBER % 5 < 2)  # each value was run with other seeds
    for settings in drawn, own_seeds:
        (group,) = study_of(RESULTS.join(settings.add_prefix("config/"))).groups
        assert set(group.hparams) == {f"config/{name}" for name in settings if name != "seed"}


def test_one_run_launched_twice_does_not_make_all_seeds_independent():
    study = study_of(pd.concat([PLAIN, PLAIN[:1].assign(sharp=2.5)]))
    assert study.groups[0].configurations.tolist() == [*CONFIGURATIONS, 0]
    assert "counted as one more of its seeds: row 60" in " ".join(study.notes)


@pytest.mark.parametrize(
    ("runs", "options", "said"),
    [
        (PLAIN.drop(columns="seed"), {}, "add a 'seed' column"),
        (PLAIN.assign(seed=0), {}, "share a seed too"),
        (RESULTS, {}, "No hyper-parameter is known"),
        (PLAIN.assign(wd=NUMBER), {"hparams": ("lr", "width")}, "separate configurations where they differ in wd"),
        (PLAIN.rename(columns={"seed": "config/s"}), {}, "If config/s only numbers the repeats"),
    ],
)
def test_alike_runs_never_count_as_independent_without_a_note(runs, options, said):
    study = study_of(runs, **options)
    assert study.groups[0].configurations.is_unique
    assert said in " ".join(study.notes)


@pytest.mark.parametrize(
    ("states", "kept", "said"),
    [
        ({"status": ["FINISHED", "Zombie"]}, 30, "column status, left out: 'Zombie' (30 runs)"),
        ({"state": ["good", "failed"]}, 30, "column state, kept: 'good' (30 runs)"),
        ({"state": ["finished", "finished"], "status": ["draft", "final"]}, 60, "kept: 'draft' (30 runs), 'final'"),
        ({"state": ["converged", "converged"], "status": ["KILLED", "FINISHED"]}, 30, "30 killed"),
        ({"state": ["TrialState.COMPLETE", "TrialState.WAITING"]}, 30, "30 waiting"),
        ({"status": ["TERMINATED", "ERROR"]}, 30, "30 error"),
        ({"done": [True, False]}, 60, "not marked as done: 30 runs"),
    ],
)
def test_every_state_is_accounted_for(states, kept, said):
    study = study_of(PLAIN.assign(**{name: pair * 30 for name, pair in states.items()}))
    assert len(study.groups[0].gap) == kept
    assert said in " ".join(study.notes)


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ({"State": "crashed"}, [], "12 crashed"),
        ({"gap": np.nan}, [], "12 without a gap"),
        ({"state": "max_epochs"}, ["--converged-only"], "leave out --converged-only"),
    ],
)
def test_no_run_left_is_an_error(refusal, tmp_path, columns, flags, cause):
    SMALL.assign(**columns).to_csv(tmp_path / "t.csv")
    said = refusal("t.csv", *flags)
    assert "No run is left" in said and cause in said


def test_percent_signs_in_one_column_make_fractions_of_it(report, clean, tmp_path):
    PLAIN.assign(test_acc=[f"{100 * value:.2f}%" for value in PLAIN.test_acc]).to_csv(tmp_path / "t.csv")
    assert_same(report("t.csv", *GAP).statistics, clean)
