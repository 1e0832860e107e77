import pandas as pd
import pytest

from gensweep.analysis import AnalysisError, evaluate
from gensweep.analysis.data import THESIS_RUNS
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.reading import read_source
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.sources.location import locate
from gensweep.analysis.study import make_study
from gensweep.analysis.thesis.against import compare
from tests.analysis import obvious
from tests.analysis.stores import Store

PUBLISHED = pd.read_csv(THESIS_RUNS).query("group == 'mlp'")
KEYS = ["group", "lr", "width", "depth"]


def compared(runs):
    return compare(make_study(from_frame(runs), ReportOptions()))


def test_an_exact_rerun_in_our_scales_comes_back_as_published():
    squared = {name: 50_000 * PUBLISHED[name] ** 2 for name in ["sotl", "sotl_e50", "value_sensitivity"]}
    sharpness = (50_000 * PUBLISHED.pac_bayes_sharpness**2) ** 2
    rerun = PUBLISHED.assign(**squared, tse_ema=19 * PUBLISHED.tse_ema, pac_bayes_sharpness=sharpness)
    runs = compared(rerun.astype({"lr": "float32"})[::-1]).runs
    for name in PUBLISHED.columns[4:]:
        assert runs[name].tolist() == pytest.approx(PUBLISHED[name].tolist()[::-1])
        assert runs[f"{name}_published"].tolist() == pytest.approx(runs[name].tolist())


def test_the_ceiling_is_the_share_of_pairs_that_the_appendix_does_not_tie():
    rerun = PUBLISHED.query("lr == 0.01").sort_values("pac_bayes_sharpness")  # two at 0.030, seven at 0.032
    row = compared(rerun.assign(pac_bayes_sharpness=range(9))).summary.set_index("quantity").loc["pac_bayes_sharpness"]
    assert [row.tau, row.tau_ceiling] == pytest.approx([2 * 7 / 36] * 2)


def test_the_summary_covers_the_matched_runs_that_have_a_value():
    rerun = PUBLISHED.assign(gap=1 - PUBLISHED.gap, sotl=None, lr=PUBLISHED.lr.replace(0.01, 0.02))
    comparison = compared(rerun)
    rows, gaps = comparison.summary.set_index("quantity"), PUBLISHED.query("lr < 0.01").gap
    assert rows.runs.gap == 36
    assert rows.ratio.gap == pytest.approx((1 - gaps.median()) / gaps.median())
    assert rows.tau.gap == pytest.approx(obvious.tau((-gaps).tolist(), gaps.tolist()))
    assert rows.reason.sotl == "no matched run has a value"
    assert "another lr, width or depth (9)" in " ".join(comparison.notes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dataset": "digits"}, "trained on digits"),
        ({"dataset": "cifar100"}, "trained on cifar100"),
        ({"dataset": "CIFAR-10", "train_examples": 5000}, "train_examples is 5000"),
        ({"model": "resnet"}, "model is resnet"),
        ({"group": "mine"}, "no group 'mine'"),
    ],
)
def test_runs_of_another_study_are_never_matched(change, cause):
    with pytest.raises(AnalysisError, match=cause):
        compared(PUBLISHED.assign(**change))


@pytest.mark.parametrize(("settings", "is_noted"), [({}, True), ({"bias": False}, True), ({"bias": True}, False)])
def test_an_mlp_without_biases_is_matched_with_a_note(tmp_path, settings, is_noted):
    store = Store(tmp_path, {"mlp": ["lr"]})
    store.add(1, 0.2, 1.0, group="mlp", lr=0.01, width=16, depth=4, dataset="cifar10", model="mlp", **settings)
    comparison = compare(make_study(read_source(locate(str(tmp_path))), ReportOptions()))
    assert len(comparison.runs) == 1 and any("bias: true" in note for note in comparison.notes) == is_noted


def test_only_a_measure_with_the_thesis_settings_is_compared(tmp_path):
    store = Store(tmp_path, {"control": ["lr"]})
    store.add(1, 0.2, 1.0, lr=0.01, width=16, depth=4, dataset="cifar10", augment=False)
    store.measure(
        1,
        {"measure": "tse_ema", "settings": {"ema_gamma": 0.5}, "value": 1.0},
        {"measure": "tse_ema", "settings": {"ema_gamma": 0.95}, "value": 38.0},
        {"measure": "value_sensitivity", "settings": {"sensitivity_sigma": 0.1}, "value": 1.0},
    )
    runs = compare(make_study(read_source(locate(str(tmp_path))), ReportOptions())).runs
    assert runs.loc[0, ["tse_ema", "tse_ema_published"]].tolist() == pytest.approx([2, 0.64])
    assert "value_sensitivity" not in runs


def test_the_published_runs_are_not_converted_again():
    summary = compare(make_study(read_source(locate("thesis")), ReportOptions())).summary
    assert summary.ratio.dropna().unique().tolist() == [1]


def scores(runs):
    return compared(runs).statistics.set_index(["measure", "statistic"])


def test_each_side_is_scored_as_a_report_of_it_would_be():
    rerun = PUBLISHED[[*KEYS, "gap", "tse_ema"]].assign(gap=PUBLISHED.gap.to_numpy()[::-1])
    found = scores(rerun).loc["tse_ema"]
    for side, runs in (("rerun", rerun), ("appendix", PUBLISHED[rerun.columns])):
        alone = evaluate(runs).statistics.iloc[0]
        for end in ("", "_low", "_high"):
            assert found[side + end].tolist() == pytest.approx([alone[name + end] for name in found.index])
    assert found.printed.to_dict() == {"tau_gap": 0.210, "ncmi_min": 0.034, "ncmi_mean": 0.133}


def test_the_appendix_is_scored_once_on_the_configurations_that_have_a_value():
    once = PUBLISHED[[*KEYS, "gap", "tse_ema"]].assign(tse_ema=PUBLISHED.tse_ema.where(PUBLISHED.width > 8))
    found = scores(pd.concat([once.assign(seed=0), once.assign(seed=1)])).loc["tse_ema", "tau_gap"]
    wide = PUBLISHED.query("width > 8")
    assert found.runs == 60
    assert found.appendix == pytest.approx(obvious.tau(wide.tse_ema.tolist(), wide.gap.tolist()))


def test_a_score_that_is_undefined_says_on_which_side():
    rerun = PUBLISHED.query("lr == 0.01")[[*KEYS, "gap"]].assign(value_sensitivity=range(9))
    found = scores(rerun).loc["value_sensitivity", "tau_gap"]
    assert found.rerun == pytest.approx(obvious.tau(list(range(9)), rerun.gap.tolist()))
    assert pd.isna(found.appendix)
    assert found.reason == "appendix: the measure is the same in every run"
    assert scores(rerun[:1]).empty
