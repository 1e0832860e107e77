"""What a sweep file, with --set, expands to."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import THESIS_MEASURES, RunConfig

ROOT = Path(__file__).parents[2]
LAYERED = """\
base: {depth: 3, lr: 0.5}
grid:
  lr: [0.1, 0.2]
  width: [4, 8]
groups:
  plain:
  narrow: {width: 2}
  own: {model: mlp, grid: {lr: [0.3], depth: [1, 2]}}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, name="study.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_sweep(str(path), overrides)

    return load


def points(sweep, group, *keys):
    return [tuple(getattr(run.config, key) for key in keys) for run in sweep.runs if run.group == group]


def test_thesis_is_the_published_grid():
    groups = {
        "control": {},
        "augmentation": {"augment": True},
        "logit_averaging": {"views": 4, "milestone": 0.25, "max_epochs": 250},
        "sgld": {"optimizer": "sgld", "temperature": None},
        "mlp": {"model": "mlp", "bias": True, "input_scale": 1.24},
        "resnet": {"model": "resnet"},
    }
    control = {"dataset": "cifar10", "model": "skipinit", "optimizer": "sgd", "milestone": 0.01, "max_epochs": 400}
    grid = list(itertools.product([0.001, 0.0016, 0.003, 0.006, 0.01], [8, 12, 16], [2, 3, 4]))
    sweep = load_sweep("thesis")
    assert [(run.group, run.config) for run in sweep.runs] == [
        (group, RunConfig(**control | changes, lr=lr, width=width, depth=depth, batch_size=32, seed=0))
        for group, changes in groups.items()
        for lr, width, depth in grid
    ]
    assert len({run.run_id for run in sweep.runs}) == 270
    assert sweep.axes == {group: ["lr", "width", "depth"] for group in groups}
    assert {tuple(request.name for request in run.measures) for run in sweep.runs} == {THESIS_MEASURES}


@pytest.mark.parametrize("name", [path.stem for path in (ROOT / "orchestrator/sweep/builtin").glob("*.yaml")])
def test_a_builtin_loads_even_beside_a_folder_of_its_name(name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_sweep(name).name == name


def test_defaults(load):
    sweep = load("base: {}", name="my study.v2.YML")
    assert (sweep.name, sweep.axes) == ("my study.v2", {"all": []})
    assert [(run.group, run.config) for run in sweep.runs] == [("all", RunConfig(seed=0))]


def test_a_group_fixes_adds_and_replaces_axes(load):
    sweep = load(LAYERED)
    assert sweep.axes == {"plain": ["lr", "width"], "narrow": ["lr"], "own": ["lr", "width", "depth"]}
    keys = ("lr", "width", "depth")
    assert points(sweep, "plain", *keys) == [(0.1, 4, 3), (0.1, 8, 3), (0.2, 4, 3), (0.2, 8, 3)]
    assert points(sweep, "narrow", *keys) == [(0.1, 2, 3), (0.2, 2, 3)]
    assert points(sweep, "own", *keys) == [(0.3, 4, 1), (0.3, 4, 2), (0.3, 8, 1), (0.3, 8, 2)]


def test_set_wins_over_base_grid_and_groups(load):
    sweep = load(LAYERED, "lr=7e-1", "width=[5,6]", "depth = 9", "model=resnet", "seeds=[3,4]", "name=007")
    assert sweep.name == "007"
    for group in ("plain", "narrow", "own"):
        assert sweep.axes[group] == ["width"]
        assert points(sweep, group, "lr", "depth", "model", "width", "seed") == [
            (0.7, 9, "resnet", width, seed) for width in (5, 6) for seed in (3, 4)
        ]


@pytest.mark.parametrize("text", ["seeds: [1, 2]", "grid: {seed: [1, 2]}"])
def test_seed_repeats_runs_but_is_no_axis(load, text):
    assert load(text).axes == {"all": []}
    assert points(load(text), "all", "seed") == [(1,), (2,)]
    assert points(load(text, "seed=5"), "all", "seed") == [(5,)]


def test_a_list_of_measures_is_one_value(load):
    sweep = load("base: {measures: [sotl]}", "measures=[tse_ema, sotl_e50]")
    assert sweep.axes == {"all": []}
    assert [[request.name for request in run.measures] for run in sweep.runs] == [["tse_ema", "sotl_e50"]]


def test_an_axis_over_a_measure_setting_trains_once_and_measures_twice(load):
    (run,) = load("base: {measures: [sotl, tse_ema]}\ngrid: {ema_gamma: [0.5, 0.9]}").runs
    assert [(request.name, json.loads(request.settings).get("ema_gamma")) for request in run.measures] == [
        ("sotl", None),
        ("tse_ema", 0.5),
        ("tse_ema", 0.9),
    ]


def test_an_axis_with_no_effect_is_one_run(load):
    sweep = load("grid: {temperature: [0, 1, null]}\ngroups: {sgd: {}, sgld: {optimizer: sgld}}")
    assert [run.group for run in sweep.runs] == ["sgd", "sgld", "sgld", "sgld"]


def test_two_groups_both_list_a_shared_run(load):
    first, second = load("groups: {a: {measures: sotl}, b: {init: he, measures: [tse_ema]}}").runs
    assert first.run_id == second.run_id
    assert [(run.group, run.measures[0].name) for run in (first, second)] == [("a", "sotl"), ("b", "tse_ema")]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("lr", "1e-3", 0.001),
        ("lr", "1E-3", 0.001),
        ("lr", "'.5'", 0.5),
        ("lr", "1", 1.0),
        ("burn_in_steps", "3e3", 3000),
        ("burn_in_steps", "3_000", 3000),
        ("seed", "9007199254740993", 2**53 + 1),
        ("augment", "True", True),
        ("flip", "no", False),
        ("temperature", "None", None),
    ],
)
def test_values_are_read_as_people_mean_them(load, key, text, value):
    for sweep in (load(f"base: {{{key}: {text}}}"), load("base:", f"{key}={text}")):
        found = getattr(sweep.runs[0].config, key)
        assert (found, type(found)) == (value, type(value))


def test_group_names_stay_as_written(load):
    assert list(load("groups: {no: {}, 1e-3: {}, 010: {}, größer: {}}").axes) == ["no", "1e-3", "010", "größer"]


def test_anchors_and_merges(load):
    sweep = load("groups:\n  a: &a {model: mlp, width: 3}\n  b: {width: 5, <<: *a}\n  c: *a")
    assert [(run.config.model, run.config.width) for run in sweep.runs] == [("mlp", 3), ("mlp", 5), ("mlp", 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "  \n\n"])
def test_files_as_editors_save_them(load, encoding, newline):
    assert load(LAYERED.replace("\n", newline).encode(encoding)) == load(LAYERED)


CHOICES = {
    "lr": [1e-5, 0.1, 1.0],
    "optimizer": ["sgd", "sgld"],
    "momentum": [0.0, 0.9],
    "views": [1, 2],
    "augment": [False, True],
    "seed": [0, 1],
}
FIXED = st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in CHOICES.items()})
AXES = st.fixed_dictionaries(
    {}, optional={key: st.lists(st.sampled_from(values), min_size=1, unique=True) for key, values in CHOICES.items()}
)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(FIXED, AXES, FIXED, AXES, FIXED, AXES)
def test_each_setting_comes_from_the_last_layer_that_has_it(
    tmp_path_factory, base, grid, fixed, own, set_fixed, set_axes
):
    fixed = {key: value for key, value in fixed.items() if key not in own}
    changes = set_fixed | set_axes
    path = tmp_path_factory.getbasetemp() / "random.yaml"
    path.write_text(yaml.safe_dump({"base": base, "grid": grid, "groups": {"g": {**fixed, "grid": own}}}))

    def allowed(key):
        for layer in (changes, own, fixed, grid, base):
            if key in layer:
                return layer[key] if isinstance(layer[key], list) else [layer[key]]
        return [getattr(RunConfig(), key)]

    expected = {
        RunConfig(**dict(zip(CHOICES, values, strict=True))).run_id
        for values in itertools.product(*map(allowed, CHOICES))
    }
    sweep = load_sweep(str(path), [f"{key}={json.dumps(value)}" for key, value in changes.items()])
    assert sorted(run.run_id for run in sweep.runs) == sorted(expected)


def test_loading_needs_no_ray():
    code = "import sys, gensweep.orchestrator.sweep as s; s.load_sweep('thesis'); print({'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"
