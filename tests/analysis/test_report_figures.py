import numpy as np
import pandas as pd
import pytest

from gensweep.analysis.findings import examine
from gensweep.analysis.findings.schema import STATISTICS, frame
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.output.contents import MOST_FOLLOWED, gather
from gensweep.analysis.output.figures.colours import colourings
from gensweep.analysis.output.figures.drawing import RED, Area, Dots, Label, Lines
from gensweep.analysis.output.figures.epoch_scale import EpochScale
from gensweep.analysis.output.figures.intervals import intervals
from gensweep.analysis.output.figures.panel import Scale
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study
from tests.analysis import through_time


@pytest.mark.parametrize(
    "values", [[0.1, 0.3], [-5, 2e7], [1e-9, 1e40], [1000.001, 1000.002], [1, 60], [3, 3], [0, 0], [-1e300, 1e300]]
)
def test_a_tick_stands_where_a_point_of_its_value_does(values):
    scale = Scale.over(np.array([*values, np.inf, np.nan]))
    shares, labels = zip(*scale.ticks(), strict=True)
    assert len(set(labels)) == len(labels) >= 2
    assert scale.share(np.array([float(text.replace("−", "-")) for text in labels])) == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize("values", [[2.0, np.nan, 10.0], np.geomspace(1e-4, 1, 40), list("abcdefghijk"), [1.0, np.nan]])
def test_every_run_gets_one_colour(values):
    _, colours, members = zip(*colourings(pd.DataFrame({"h": values}))["h"], strict=True)
    assert np.sum(members, axis=0).tolist() == [1] * len(values)
    assert len(set(colours)) == len(colours)


def test_an_interval_and_the_best_rival_are_drawn_to_the_scale_of_the_axis():
    row = {"group": "g", "runs": 9, "configurations": 9, "runs_tse_ema": 0, "environments": 0, "beats_chance": True}
    statistics = frame([row | {"measure": "m", "tau_gap": 0.5, "tau_gap_low": -0.5, "tau_gap_high": 1}], STATISTICS)
    rivals = frame([row | {"measure": "weak", "tau_gap": 0.2}, row | {"measure": "lr", "tau_gap": -1}], STATISTICS)
    marks = intervals("g", statistics, rivals).marks
    x = {mark.text: mark.x for mark in marks if isinstance(mark, Label)}
    (bar,) = [mark.paths[0] for mark in marks if isinstance(mark, Lines) and mark.width > 1]
    assert bar[:, 0].tolist() == [x["−0.5"], x["1"]]
    assert [mark.points[0, 0] for mark in marks if isinstance(mark, Dots)][:2] == [x["0.5"], x["−1"]]
    assert "lr (rival)" in x


@pytest.mark.parametrize("epochs", [[0], [3], [0, 1, 2], [0, 100, 800], [16, 17], [0, 1, 250_000]])
def test_every_epoch_is_on_the_axis_and_a_tick_stands_at_its_own(epochs):
    scale = EpochScale.of(epochs)
    assert all(0 < share < 1 for share in scale.share(np.array(epochs)))
    shares, labels = zip(*scale.ticks(), strict=True)
    assert scale.share(np.array([float(text.replace("k", "e3")) for text in labels])) == pytest.approx(shares)


def _through_time(table, **options):
    study = make_study(from_frame(table), ReportOptions(**options))
    findings = examine(study)
    return findings, gather(study, findings, None).time[0]


def test_the_band_and_the_onset_are_drawn_to_the_scale_of_the_axes():
    findings, section = _through_time(through_time.runs(), measures=("margin",))
    rows, marks = findings.trajectories.dropna(subset="epoch"), section.tau.drawing.marks
    y = {mark.text: mark.y - 2.3 for mark in marks if isinstance(mark, Label) and mark.anchor == "end"}
    (band,) = [mark.outline for mark in marks if isinstance(mark, Area)]
    assert (band[:, 1] - y["0"]) / (y["1"] - y["0"]) == pytest.approx([*rows.tau_gap_low, *rows.tau_gap_high[::-1]])
    (onset,) = [mark.paths[0] for mark in marks if isinstance(mark, Lines) and mark.colour == RED]
    assert onset[0, 0] == band[through_time.EPOCHS.index(4), 0]


def test_a_runs_line_ends_where_it_stopped_and_the_page_has_only_so_many_panels():
    table = through_time.runs()
    copies = {f"copy{number}@1": table["noise@1"] for number in range(MOST_FOLLOWED)}
    _, section = _through_time(table.assign(**copies))
    ends = np.concatenate(
        [mark.points for mark in section.scores.drawing.layers["lr"] if isinstance(mark, Dots) and mark.diameter == 3]
    )
    assert (len(ends), len(set(ends[:, 0]))) == (3 * 24, 2 * 3)  # three panels in two columns, and three lengths
    names = [
        [mark.text for mark in each.drawing.marks if isinstance(mark, Label) and mark.bold][1:]
        for each in (section.tau, section.more[0])
    ]
    assert (names[0][0], len(names[0]), len(names[1])) == ("margin", MOST_FOLLOWED, 3)
