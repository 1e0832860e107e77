"""A list as one value of an own setting."""

import json

import pandas as pd
import pytest
import torch
from pydantic import TypeAdapter

import analysis
from gensweep.errors import InputError
from gensweep.orchestrator.jobs.job import Job, make_job
from gensweep.orchestrator.sweep import load_sweep, select
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig

PARTS = """\
import torch
from torch import nn


def net(hidden=(8,)):
    return nn.Sequential(nn.Flatten(), *[m for h in hidden for m in (nn.LazyLinear(h), nn.ReLU())], nn.LazyLinear(10))


def echo(pair=(0.5, 1), sizes=[1], stages=((1, 2),), extra=0, other=None):
    sizes.append(0)
    return pair, sizes, stages, extra, other


def plain(stages=3):
    pass


def adam(weights, lr, **others):
    return torch.optim.Adam(weights, lr, **others)


def total(run, terms=(1, 2)):
    return sum(terms) * run.settings["model.hidden"][0]
"""


@pytest.fixture
def sweep(tmp_path):
    def load(text="", *changes, model="echo"):
        (tmp_path / "parts.py").write_text(PARTS)
        (tmp_path / "s.yaml").write_text(text or "name: s")
        return load_sweep(str(tmp_path / "s.yaml"), [*[f"model={tmp_path}/parts.py:{model}"] * bool(model), *changes])

    return load


def values(runs, key):
    return [run.config.settings().get(key) for run in runs]


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("base: {model.other: [4, 4]}", "other", [[4, 4]]),
        ("groups: {a: {model.other: [4]}, b: {model.other: []}}", "other", [[4], []]),
        ("grid: {model.other: [4, 5]}", "other", [4, 5]),
        ("grid: {model.other: [[4], [4, 5], null]}", "other", [[4], [4, 5], None]),
        ("grid: {model.extra: [[4, 5]]}", "extra", [[4, 5]]),
        ("grid: {model.pair: [3, 5]}", "pair", [3, 5]),
        ("groups: {a: {grid: {model.sizes: [[4], [a, true]]}}}", "sizes", [[4], ["a", True]]),
        ("grid: {model.stages: [[3, 4], [5, 6]]}", "stages", [[[3, 4], [5, 6]]]),
        ("grid: {model.stages: [[[3, 4]], [[5, 6]]]}", "stages", [[[3, 4]], [[5, 6]]]),
    ],
)
def test_a_list_is_one_value_or_an_axis(sweep, text, key, expected):
    loaded = sweep(text)
    assert values(loaded.runs, f"model.{key}") == expected
    assert len({run.run_id for run in loaded.runs}) == len(expected)


def test_an_axis_that_may_be_meant_as_a_list_gets_one_note(sweep):
    (note,) = sweep(
        "grid: {model.pair: [3, 5], model.extra: [3, 5], model.sizes: [[3, 5]]}\ngroups: {a: {}, b: {}}"
    ).notes
    assert note.startswith("model.pair=[3, 5] is an axis") and "write [[3, 5]]" in note


@pytest.mark.parametrize("optimizer", ["torch.optim:Adam", "{}/parts.py:adam"])
def test_betas_are_one_value(sweep, tmp_path, optimizer):
    loaded = sweep("", f"optimizer={optimizer.format(tmp_path)}", "optimizer.betas=[0.0,0.98]")
    (run,) = loaded.runs
    made = plugins.call(run.config.arguments("optimizer"), [torch.ones(1, requires_grad=True)], lr=0.1)
    assert tuple(made.defaults["betas"]) == (0, 0.98) and loaded.axes == {"all": []}


def test_the_function_gets_its_own_copy_in_the_types_of_its_defaults(sweep):
    (run,) = sweep("base: {model.pair: [1, 2], model.sizes: [7], model.stages: [[3], [4]], model.other: [[1.0]]}").runs
    for _ in range(2):
        assert repr(plugins.call(run.config.arguments("model"))) == "((1.0, 2), [7, 0], ((3,), (4,)), 0, [[1.0]])"


def test_writing_a_default_down_makes_no_new_run_and_no_new_measure(sweep, tmp_path):
    measures = f"measures=[{tmp_path}/parts.py:total]"
    (left_out,) = sweep("", measures).runs
    (written,) = sweep("base: {model.pair: [0.5, 1.0], model.stages: [[1, 2]], total.terms: [1, 2]}", measures).runs
    assert (written.run_id, written.measures) == (left_out.run_id, left_out.measures)
    assert RunConfig.from_settings(json.loads(json.dumps(written.config.settings()))).run_id == left_out.run_id
    assert sweep("base: {model.pair: [0.5, true]}").runs[0].run_id != left_out.run_id


def test_a_tuple_default_is_in_no_id(sweep):
    (run,) = sweep("", "optimizer=torch.optim:Adam", model="").runs
    assert "optimizer.eps" in run.config.settings() and "optimizer.betas" not in run.config.settings()


def test_a_job_with_lists_travels_unchanged(sweep, tmp_path):
    sweep("base: {model: parts.py:echo}\ngrid: {model.stages: [[[1, 2]], [[3], [4.5]]]}")
    job = make_job(str(tmp_path / "s.yaml"))
    arrived = TypeAdapter(Job).validate_json(TypeAdapter(Job).dump_json(job))
    assert set(arrived.selected) == set(job.selected) and list(arrived.runs) == list(job.runs)


@pytest.mark.parametrize(
    ("only", "expected"),
    [("[16,8]", [[16, 8]]), ("[1]", [[1]]), ("[16], [16, 8]", [[16], [16, 8]]), ("[[1],[16]]", [[1], [16]])],
)
def test_only_picks_lists(sweep, only, expected):
    loaded = sweep("grid: {model.sizes: [[1], [16], [16, 8]]}")
    assert values(select(loaded, [f"model.sizes={only}"]), "model.sizes") == expected
    with pytest.raises(InputError, match=r"no run has \[8, 16\] .* choose from \[1\], \[16\], \[16, 8\]\."):
        select(loaded, ["model.sizes=[8,16]"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base: {model: parts.py:echo, model.extra: [0, 1]}", "the default is 0, .* under `grid:`"),
        ("grid: {model: [parts.py:echo], model.sizes: [[1, 2], [1, 2.0]]}", "twice"),
        ("grid: {model: [parts.py:echo], model.pair: [(1, 2), (3, 4)]}", "square brackets"),
        ("grid: {model: [parts.py:echo], model.sizes: [{a: 1}]}", "mapping"),
        ("grid: {model: [parts.py:echo, parts.py:plain], model.stages: [[1], [2]]}", "a group of its own"),
        ("base: {optimizer: adam, optimizer.betas: [0.9, 0.98]}", "torch.optim:Adam"),
    ],
)
def test_a_list_that_cannot_be_meant_is_refused(sweep, text, cause):
    with pytest.raises(InputError, match=f"s.yaml, line 1, .*{cause}"):
        sweep(text, model="")


@pytest.mark.slow
def test_lists_from_the_sweep_to_the_report(lab):
    (lab.folder / "parts.py").write_text(PARTS)
    (lab.folder / "tiny.yaml").write_text(
        "base: {dataset: digits, train_size: 64, max_epochs: 2, lr: 0.1, measures: [sotl], model: parts.py:net}\n"
        "grid: {model.hidden: [[8], [16], [16, 8]]}"
    )
    assert "model.hidden=[16, 8]" in lab.run("train", "tiny.yaml")
    lab.run("measure", lab.store, "parts.py:total", "--set", "total.terms=[[3,3,4]]", "--no-ray")
    assert [row["model.hidden"] for row in lab.status()] == [[8], [16], [16, 8]]
    table = pd.read_csv(lab.store / "report/runs.csv").set_index("model.hidden")
    assert table.parameters.to_dict() == {"[8]": 610, "[16]": 1210, "[16, 8]": 1266}
    assert table.total.tolist() == [80, 160, 160] and "own.defaults" not in table
    assert analysis.load(lab.store)["model.hidden"].tolist() == ["[8]", "[16]", "[16, 8]"]
