"""What the figures' axes hold, against the findings and the runs."""

import io
import json
import pickle
import re
from dataclasses import asdict, fields, replace
from itertools import product

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gensweep
from gensweep.analysis.findings import Findings
from gensweep.analysis.output.figures.catalogue import MOST_FOLLOWED, catalogue
from gensweep.analysis.output.figures.colours import colourings
from gensweep.analysis.output.figures.labels import labels
from gensweep.analysis.output.figures.layout import panels
from gensweep.analysis.output.figures.saving import save
from gensweep.analysis.output.figures.scales import fit, fit_epochs, on_axis
from gensweep.analysis.output.figures.style import report_style, text_width
from gensweep.analysis.sources.curves import thinned
from gensweep.analysis.sources.traits import built_in_traits
from tests.analysis import through_time
from tests.analysis.stores import Store, run_id


@pytest.fixture(scope="module")
def runs():
    """`falls` orders the gap best, with the sign reversed, and `noise` not at all."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        [{"lr": lr, "width": w, "seed": s} for lr in (1, 2, 3, 4) for w in (1, 2, 3) for s in range(3)]
    )
    gap = (table.lr + table.width / 2 + random.normal(0, 0.4, 36)) / 20
    noise = random.normal(size=(3, 36))
    return table.assign(gap=gap, noise=noise[0], rises=gap + noise[1] / 30, falls=noise[2] / 200 - gap)


@pytest.fixture(scope="module")
def findings(runs):
    return gensweep.evaluate(runs, hparams=["lr", "width"], measures=["noise", "rises", "falls"])


def names(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def line(axes, label):
    (found,) = [each for each in axes.lines if each.get_label() == label]
    return found


def test_the_intervals_are_the_findings_with_the_best_first(findings):
    figure = findings.figures["intervals-all"]
    axes, order = figure.axes[0], ["falls", "rises", "noise"]
    rows = pd.concat([findings.statistics.set_index("measure").loc[order], findings.rivals.query("measure == 'lr'")])
    assert names(axes.yaxis) == [*order, "lr alone"] and axes.yaxis_inverted()
    bars = [bar for each in axes.collections if hasattr(each, "get_segments") for bar in each.get_segments()]
    assert [tuple(bar[:, 0]) for bar in bars] == list(zip(rows.tau_gap_low, rows.tau_gap_high, strict=True))
    marked = [each for each in axes.lines if each.get_marker() == "o"]
    points = {y: (x, each.get_markerfacecolor() != "white") for each in marked for x, y in each.get_xydata()}
    assert points == dict(enumerate(zip(rows.tau_gap, [True, True, False, True], strict=True)))
    assert figure.get_figwidth() == pytest.approx(3.3)


def test_the_reference_lines_stand_on_both_sides_unless_the_hparams_predict_nothing(findings):
    def upright(found):
        lines = found.figures["intervals-all"].axes[0].lines
        return {each.get_xdata()[0] for each in lines if each.get_linestyle() in ("--", ":")}

    together, ceiling = findings.baselines.tau_hparams.item(), findings.ceilings.ceiling.item()
    axes = findings.figures["intervals-all"].axes[0]
    assert line(axes, "± all hyper-parameters").get_xdata()[0] == together != ceiling
    assert upright(findings) == {together, -together, ceiling, -ceiling}
    assert upright(replace(findings, baselines=findings.baselines.assign(tau_hparams=-0.4))) == {ceiling, -ceiling}


@pytest.mark.parametrize("statistic", ["tau_gap", "ncmi_min", "partial_rho"])
def test_a_heat_map_colours_only_what_is_beyond_chance(findings, statistic):
    axes = findings.figures[f"heat-map-{statistic}"].axes[0]
    rows = findings.statistics.set_index("measure").loc[names(axes.yaxis)]
    cells = axes.collections[0].get_array().ravel()
    assert rows.index[0] == "falls"
    assert cells.mask.tolist() == (rows[f"{statistic}_p_adjusted"] > 0.05).tolist()
    assert cells.mask.any() and cells.compressed().tolist() == rows[statistic][~cells.mask].tolist()
    shown = {text.get_position()[1]: float(text.get_text().replace("−", "-").removesuffix("†")) for text in axes.texts}
    assert shown == pytest.approx(dict(enumerate(rows[statistic])), abs=0.005)
    assert {text.get_position()[1] for text in axes.texts if "†" in text.get_text()} == set(np.flatnonzero(cells.mask))


@pytest.mark.parametrize(("colour_by", "hparam"), [(None, "lr"), ("width", "width")])
def test_each_run_is_a_point_in_the_colour_that_the_legend_gives_its_value(findings, runs, colour_by, hparam):
    figure = findings.figures.draw("scatter-all", colour_by)
    (legend,) = figure.legends
    values = {to_hex(h.get_color()): t.get_text() for h, t in zip(legend.legend_handles, legend.texts, strict=True)}
    assert legend.texts[0].get_text() == hparam
    for axes, measure in zip(figure.axes, ["falls", "rises", "noise"], strict=True):
        (points,) = axes.collections
        drawn = zip(points.get_offsets(), points.get_facecolors(), strict=True)
        expected = runs[[measure, "gap", hparam]].to_numpy()
        found = np.array([(x, y, float(values[to_hex(colour)])) for (x, y), colour in drawn])
        assert axes.get_xlabel() == measure
        assert found[found[:, 0].argsort()] == pytest.approx(expected[expected[:, 0].argsort()])


def test_a_wrong_name_or_colour_says_what_there_is(findings):
    assert "scatter" not in findings.figures and findings.figures.get("scatter") is None
    with pytest.raises(KeyError, match=r"no figure 'scatter'.*intervals-all, scatter-all"):
        findings.figures["scatter"]
    with pytest.raises(gensweep.AnalysisError, match="choose one of lr, width"):
        findings.figures.draw("scatter-all", colour_by="seed")


def test_a_figure_is_new_shows_in_a_notebook_and_can_be_restyled(findings):
    figure, file = findings.figures["scatter-all"], io.BytesIO()
    figure.axes[0].set_xlabel(r"$\tau$")
    figure.savefig(file, format="pdf")
    assert isinstance(figure, Figure) and figure.axes[0].xaxis.label.get_parse_math()
    assert b"/FontFile2" in file.getvalue() and b"/Type3" not in file.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert findings.figures["scatter-all"].axes[0].get_xlabel() == "falls"


def test_findings_are_still_plain_data(findings):
    assert list(asdict(findings)) == [field.name for field in fields(Findings)]
    assert list(pickle.loads(pickle.dumps(findings)).figures) == list(findings.figures)


def test_the_users_settings_neither_matter_nor_change(findings):
    plot = catalogue(findings._study, findings)["intervals-all"]
    plain = save(plot), findings.figures["scatter-all"]._repr_png_()
    theirs = {"text.usetex": True, "font.size": 30, "xtick.labelsize": 20, "font.family": "serif", "pdf.fonttype": 3}
    with mpl.rc_context(theirs | {"figure.autolayout": True, "axes.facecolor": "black", "grid.color": "red"}):
        before = dict.copy(mpl.rcParams)
        assert (save(plot), findings.figures["scatter-all"]._repr_png_()) == plain
        assert dict.copy(mpl.rcParams) == before
    assert b"/FontFile2" in plain[0][0] and b"/Type3" not in plain[0][0]


def test_measures_that_the_page_has_no_room_for_are_each_in_one_further_figure(runs):
    noise = np.random.default_rng(1).normal(size=(37, 36))
    many = runs.assign(**{f"m{k}": 1 + runs.gap + k / 200 * noise[k] for k in range(37)})
    figures = gensweep.evaluate(many, hparams="lr", measures="m*").figures
    parts = [[axes.get_xlabel() for axes in figures[f"{p}scatter-all"].axes] for p in ("", "more-", "more-2-")]
    rows = [names(figures[f"{prefix}intervals-all"].axes[0].yaxis)[:-1] for prefix in ("", "more-")]
    assert (parts[0][0], list(map(len, parts)), list(map(len, rows))) == ("m0 [test]", [12, 24, 1], [24, 13])
    assert [name for part in parts for name in part] == rows[0] + rows[1]
    assert len(set(rows[0] + rows[1])) == 37


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [
        [0.1, 0.3],
        [-5, 2e7],
        [1e-9, 1e40],
        [1000.001, 1000.002],
        [1.5, 80],
        [3, 3],
        [0, 0],
        [-1e308, 1e308],
        [5e-324, 1e308],
    ],
)
def test_an_axis_has_ticks_and_room_for_any_values(values):
    with report_style():
        figure, (axes, *_) = panels(1, 4, 76)
        fit(axes.xaxis, "x", np.array([*values, np.inf, np.nan]))
        figure.draw_without_rendering()
    low, high = axes.get_xlim()
    shown = [text.get_text() for text in axes.get_xticklabels() if low <= text.get_position()[0] <= high]
    assert len(set(shown)) == len(shown) >= 2
    if axes.get_xscale() == "log":
        assert [float(text.replace("−", "-")) for text in shown] == pytest.approx(
            [tick for tick in axes.get_xticks() if low <= tick <= high], rel=1e-9, abs=0
        )
    assert all(low < value < high for value in values if 1e-130 < abs(value) < 1e130)
    assert on_axis(axes.xaxis, np.array([-np.inf, np.inf])).tolist() == [low, high]
    assert (axes.get_xscale() == "log") == (axes.get_xlabel() == "x (log)") == (0 < 50 * values[0] < values[1])


@pytest.mark.parametrize("epochs", [[0], [3], [0, 1, 2], [0, 100, 800], [16, 17], [16, 200], [0, 1, 250_000]])
def test_every_epoch_is_on_the_axis_and_ticks_are_whole(epochs):
    _, (axes,) = panels(1, 3, 76)
    fit_epochs(axes, np.array(epochs, float))
    low, high = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
    assert low < min(epochs) and max(epochs) < high
    assert len(ticks) >= min(len(epochs), 2) and all(tick >= 0 and tick == round(tick) for tick in ticks)


@pytest.mark.parametrize("values", [[2.0, np.nan, 10.0], np.geomspace(1e-4, 1, 40), list("abcdefghijk"), [1.0, np.nan]])
def test_every_run_gets_one_colour(values):
    _, colours, members = zip(*colourings(pd.DataFrame({"h": values}))["h"], strict=True)
    assert np.sum(members, axis=0).tolist() == [1] * len(values)
    assert len(set(colours)) == len(colours)


def test_tau_its_band_and_its_onset_are_the_findings():
    found = gensweep.evaluate(through_time.runs(), measures="margin")
    rows, (axes,) = found.trajectories.dropna(subset="epoch"), found.figures["tau-by-epoch-all"].axes
    assert line(axes, "τ").get_xydata().tolist() == rows[["epoch", "tau_gap"]].to_numpy(float).tolist()
    band = {(row.epoch, end) for row in rows.itertuples() for end in (row.tau_gap_low, row.tau_gap_high)}
    assert set(map(tuple, axes.collections[0].get_paths()[0].vertices)) == band
    assert line(axes, "onset").get_xdata()[0] == 4
    assert line(axes, "end").get_ydata()[0] == found.statistics.tau_gap.item()


def test_a_runs_line_ends_where_it_stopped_and_the_page_has_only_so_many_panels():
    table = through_time.runs()
    copies = {f"copy{number}@1": table["noise@1"] for number in range(MOST_FOLLOWED)}
    figures = gensweep.evaluate(table.assign(**copies)).figures
    axes = figures["scores-by-epoch-all"].axes[1]
    assert axes.get_ylabel() == "test_accuracy"
    ends = sorted(map(tuple, axes.collections[-1].get_offsets()))
    assert ends == sorted(zip(table.epochs, table.test_accuracy, strict=True))
    first, more = ([a.get_title("left") for a in figures[f"{p}tau-by-epoch-all"].axes] for p in ("", "more-"))
    assert (first[0], len(first), len(more)) == ("margin", MOST_FOLLOWED, 3)


def test_a_long_curve_keeps_its_ends_and_its_spikes():
    losses = np.linspace(2, 1, 1000)
    losses[[500, 700, 999]] = 9, 0.1, np.nan
    (points,) = thinned(pd.DataFrame({"run_id": "a", "epoch": range(1, 1001), "loss": losses})).values()
    assert len(points) < 200 and {1, 501, 701, 999} <= set(points[:, 0])
    assert points[:, 1].tolist() == losses[points[:, 0].astype(int) - 1].tolist()


def test_a_loaded_store_has_its_curves_and_the_figures_of_its_capacity_test(tmp_path):
    store = Store(tmp_path, {"all": ["random_labels", "train_size"]})
    for number, (noise, size) in enumerate(product([0, 1], [100, 200, 900])):
        settings = {"random_labels": noise, "train_size": size}
        store.plan(number, "all", ["norm"], **settings)
        store.finish(number, 0.5 + number / 20, "all", **settings)
        curve = json.dumps([{"kl": size / 2**k + noise, "error_rise": k / 10} for k in range(3)])
        norm = {"measure": "norm", "value": size * (1 + noise), "curve": None}
        store.measure(number, norm, {"measure": "pac_bayes_bound", "value": 1.0, "curve": curve})
        losses = pd.DataFrame({"run_id": run_id(number), "epoch": [1, 2, 3], "loss": [2.0, 1 / (number + 1), np.inf]})
        losses.to_parquet(store.file(f"curves/{run_id(number)}.parquet"))
    loaded = gensweep.load(tmp_path)
    figures = gensweep.evaluate(loaded[loaded.train_size < 900]).figures

    def paths(name):
        return sorted(path.tolist() for path in figures[name].axes[0].collections[0].get_segments())

    assert paths("curves-all") == [[[1, 2], [2, 1 / (number + 1)]] for number in (4, 3, 1, 0)]
    expected = [[[size / 2**k + noise, k / 10] for k in (2, 1, 0)] for size in (100, 200) for noise in (0, 1)]
    assert paths("sharpness-random-labels-all") == expected
    (axes,) = [each for each in figures["test-random-labels-all"].axes if each.get_ylabel() == "norm"]
    assert [each.get_xydata().tolist() for each in axes.lines] == [[[100, 100], [200, 200]], [[100, 200], [200, 400]]]


def test_an_infinite_value_is_on_the_edge_and_a_long_name_is_cut_in_the_middle(runs):
    name = f"start_{'x' * 200}_end"
    table = runs.assign(**{name: runs.noise.where(runs.index != 5, np.inf)})
    (axes,) = gensweep.evaluate(table, hparams="lr", measures=name).figures["scatter-all"].axes
    assert [axes.get_xlim()[1], runs.gap[5]] in axes.collections[0].get_offsets().tolist()
    assert re.fullmatch("start_x*…\nx*_end", axes.get_xlabel())
    assert axes.xaxis.label.get_window_extent().x0 > 0


def test_labels_differ_and_a_measure_that_sees_the_test_set_is_whole_and_marked(runs):
    long = "a_very_long_measure_name_of_the_{}_norm_product_over_the_margin_squared_layerwise_v1"
    columns = {long.format("spectral"): runs.rises, long.format("frobenius"): runs.noise}
    table = runs[["lr", "gap"]].assign(cosine_stiffness_train_test=runs.falls, **columns)
    figures = gensweep.evaluate(table, hparams="lr").figures
    for shown in (
        names(figures["intervals-all"].axes[0].yaxis),
        names(figures["heat-map-tau_gap"].axes[0].yaxis),
        [axes.get_xlabel() for axes in figures["scatter-all"].axes],
    ):
        assert "".join(shown[0].split()) == "cosine_stiffness_train_test[test]"
        assert "spectral" in shown[1] and "frobenius" in shown[2] and "[test]" not in shown[1] + shown[2]


@pytest.mark.parametrize("may_wrap", [True, False])
def test_names_that_differ_only_deep_inside_get_different_labels_that_fit(may_wrap):
    alike = [f"{'x' * 60}{a}{'y' * 60}{b}{'z' * 60}" for a in "ab" for b in "ab"] + ["x" * 90, "x" * 91]
    shown = labels(alike, 96, may_wrap=may_wrap)
    assert len(set(shown)) == len(alike)
    assert max(text_width(line) for text in shown for line in text.split("\n")) <= 96


def test_every_built_in_name_is_whole_in_the_narrowest_place():
    whole = [f"{name} [test] (log)" for name in built_in_traits()]
    assert ["".join(text.split()) for text in labels(whole, 96)] == [name.replace(" ", "") for name in whole]
