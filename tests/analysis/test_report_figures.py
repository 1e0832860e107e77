import numpy as np
import pandas as pd
import pytest

from gensweep.analysis.findings.schema import STATISTICS, frame
from gensweep.analysis.output.figures.colours import colourings
from gensweep.analysis.output.figures.drawing import Dots, Label, Lines
from gensweep.analysis.output.figures.intervals import intervals
from gensweep.analysis.output.figures.panel import Scale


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
