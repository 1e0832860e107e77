"""`runs` and `exclude`."""

import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep

GRID = "grid: {lr: [0.1, 0.2], width: [4, 16]}\n"
CORNERS = [(0.1, 4), (0.1, 16), (0.2, 4), (0.2, 16)]


@pytest.fixture
def load(tmp_path):
    (tmp_path / "own.py").write_text("def net(blocks=2, hidden=(8,), width=3):\n    pass\n")

    def load(text, *changes):
        (tmp_path / "s.yaml").write_text(text)
        return load_sweep(str(tmp_path / "s.yaml"), changes)

    return load


def rows(sweep, *keys):
    return [tuple((run.config.settings() | {"group": run.group}).get(key) for key in keys) for run in sweep.runs]


def test_listed_runs_are_the_whole_sweep_if_there_is_no_axis(load):
    sweep = load(
        "base: {depth: 3}\nruns: [{lr: 0.1, width: 4}, {lr: 0.2, depth: 3}, {lr: 0.3, seed: 7}]\nseeds: [0, 1]"
    )
    expected = [(0.1, 4, 3, 0), (0.1, 4, 3, 1), (0.2, 8, 3, 0), (0.2, 8, 3, 1), (0.3, 8, 3, 7)]
    assert rows(sweep, "lr", "width", "depth", "seed") == expected and not sweep.notes
    assert sweep.axes["all"][:2] == ["lr", "width"] and "depth" not in sweep.axes["all"]


def test_a_grid_written_out_by_hand_is_that_grid(load):
    rates = [n / 100 for n in range(1, 10)]
    listed = load("runs:\n" + "".join(f"- {{lr: {lr}, width: {width}}}\n" for lr in rates for width in (4, 8)))
    grid = load(f"grid: {{lr: {rates}, width: [4, 8]}}")
    assert (listed.runs, listed.axes) == (grid.runs, grid.axes)


def test_listed_values_that_seldom_recur_are_to_be_binned(load):
    sweep = load("runs:\n" + "".join(f"- {{lr: {n + 1}, width: {4 + n % 2}}}\n" for n in range(10)) + "seeds: [0, 1]")
    assert sweep.axes == {"all": ["lr", "width", "sampled:lr"]}


def test_a_listed_run_does_not_get_an_axis_of_the_grid_binned(load):
    assert load("grid: {lr: [1, 2, 3, 4, 5, 6, 7, 8]}\nruns: [{lr: 9}]").axes == {"all": ["lr"]}


def test_listed_runs_are_added_to_a_grid_and_not_crossed_with_it(load):
    sweep = load(GRID + "runs: [{lr: 0.1, width: 4}, {lr: 0.5, dropout: 0.2}]")
    assert rows(sweep, "lr", "width") == [*CORNERS, (0.5, 8)]
    assert sweep.axes == {"all": ["lr", "width", "dropout"]}
    assert "does not give width has the default" in sweep.notes[0]
    with_base = load(GRID + "base: {width: 5}\nruns: [{lr: 0.5}]")
    assert rows(with_base, "lr", "width")[-1] == (0.5, 5) and not with_base.notes


def test_a_group_wins_over_shared_runs_its_own_runs_over_it_and_set_over_all(load):
    text = "runs: [{lr: 0.1, width: 4}]\ngroups: {a: {}, b: {width: 5, runs: [{lr: 0.2}, {lr: 0.3, width: 6}]}}"
    expected = [("a", 0.1, 4), ("b", 0.1, 5), ("b", 0.2, 5), ("b", 0.3, 6)]
    assert rows(load(text), "group", "lr", "width") == expected
    assert rows(load(text, "width=9"), "lr", "width") == [(0.1, 9), (0.1, 9), (0.2, 9), (0.3, 9)]
    assert rows(load("runs: [{lr: 0.1, width: 9}, {lr: 0.2}]", "width=[4,16]"), "lr", "width") == CORNERS
    assert rows(load("grid: {lr: [1, 2]}\nruns: [{depth: 5}]", "lr=3"), "lr", "depth") == [(3, 2), (3, 5)]


def test_a_setting_that_only_one_optimizer_has_is_no_hyper_parameter(load):
    axes = load("runs: [{optimizer: adam}, {optimizer: sgd, momentum: 0.9}]").axes["all"]
    assert "optimizer" in axes and "momentum" not in axes


def test_a_plugin_s_list_is_a_hyper_parameter_though_one_run_leaves_it_out(load):
    assert "model.hidden" in load("base: {model: 'own.py:net'}\nruns: [{model.hidden: [4]}, {}]").axes["all"]


def test_listed_runs_have_plugins_and_all_the_group_s_measures(load):
    text = "base: {measures: [tse_ema]}\ngrid: {ema_gamma: [0.5, 0.9]}\n"
    sweep = load(text + "runs: [{model: 'own.py:net', model.hidden: [4, 2]}, {model: mlp}]")
    assert rows(sweep, "model.hidden") == [([4, 2],), (None,)] and len(sweep.plugins) == 1
    assert [len(run.measures) for run in sweep.runs] == [2, 2]


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("[{lr: 1e-1, width: 16}]", [(0.1, 4), (0.2, 4), (0.2, 16)]),
        ("[{lr: 0.1}, {width: 16}, {lr: 0.1, width: 4}]", [(0.2, 4)]),
        ("[{lr: [0.1, 0.2], width: 4, optimizer: sgd}]", [(0.1, 16), (0.2, 16)]),
        ("[]", CORNERS),
    ],
)
def test_an_entry_leaves_out_what_matches_all_its_keys(load, exclude, left):
    sweep, whole = load(f"{GRID}exclude: {exclude}"), load(GRID)
    assert rows(sweep, "lr", "width") == left and set(sweep.runs) <= set(whole.runs)


def test_exclude_can_name_a_group_or_stand_in_one(load):
    sweep = load(GRID + "groups: {a: {}, b: {exclude: [{lr: 0.1}]}}\nexclude: [{group: a, width: 4}]")
    assert rows(sweep, "group", "lr", "width") == [("a", 0.1, 16), ("a", 0.2, 16), ("b", 0.2, 4), ("b", 0.2, 16)]
    emptied = load(GRID + "groups: {a: {}, b: {}}\nexclude: [{group: a}]")
    assert list(emptied.axes) == ["b"] and "every run of the group a" in emptied.notes[0]


def test_a_combination_that_would_be_refused_can_be_left_out(load):
    text = "grid: {loss: [cross_entropy, mse], label_smoothing: [0, 0.1]}\nexclude: [{loss: mse, label_smoothing: 0.1}]"
    assert len(load(text).runs) == 3


def test_a_listed_run_is_never_left_out(load):
    sweep = load(GRID + "exclude: [{width: 16}]\nruns: [{lr: 0.2, width: 16}]")
    assert rows(sweep, "lr", "width") == [(0.1, 4), (0.2, 4), (0.2, 16)]


def test_exclude_knows_plugins_their_lists_and_their_defaults(load):
    text = "grid: {model: [mlp, 'own.py:net'], model.hidden: [[4], [4, 2]]}\nexclude: "
    for entry in "model: 'own.py:net'", "model.blocks: 2", "width: 3":
        sweep = load(text + f"[{{{entry}, model.hidden: [4, 2]}}]")
        assert rows(sweep, "model", "model.hidden") == [("mlp", None), ("own.py:net", [4])]


def test_an_entry_that_set_or_the_draws_leave_unused_gets_a_note(load):
    assert "matches no combination" in load(GRID + "exclude: [{lr: 0.1, width: 4}]", "lr=0.2").notes[0]
    assert "matches no combination" in load("grid: {lr: {uniform: [1, 2]}}\nsamples: 2\nexclude: [{lr: 1}]").notes[0]
    assert "not a range" in load("grid: {lr: {uniform: [1, 2]}}\nsamples: 2\nexclude: [{lr: [1, 2]}]").notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GRID + "exclude:\n- {lr: 0.1}\n- {lr: 0.3}", "line 4, exclude: this entry matches no combination"),
        (GRID + "exclude: [{width: [4, 61]}]", "with width=61"),
        (GRID + "exclude: [{group: al}]", "matches no combination"),
        (GRID + "exclude: [{lr: 0.1}, {lr: 0.2}]", "leaves out every run"),
        (GRID + "exclude: [{}]", "would leave out everything"),
        (GRID + "exclude: {lr: 0.1}", "not a list"),
        (GRID + "exclude: [{lr: {uniform: [1, 2]}}]", "no range"),
        (GRID + "exclude: [{ema_gamma: 0.5}]", "changes no run"),
        (GRID + f"exclude: {[{'lr': n + 1} for n in range(1001)]}", "over 1,000 entries"),
        ("runs: []", "lists no runs"),
        ("runs: [{lr: [1, 2]}]", "one value"),
        ("runs: [{widht: 2}]", "did you mean 'width'"),
        ("runs: [{measures: [sotl]}]", "changes no run"),
        ("runs: [{model: 'own.py:net', model.block: 2}]", "did you mean 'model.blocks'"),
        (f"runs: {[{}] * 400}\nseeds: {list(range(300))}\ngroups: {{a: {{}}, b: {{}}}}", "at least 120,000 runs"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_refused_with_its_remedy(load, text, words):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert words in str(refusal.value)
