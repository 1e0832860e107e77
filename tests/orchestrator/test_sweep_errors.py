"""Bad sweeps are refused in one line, with the place, the cause and the remedy."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep


def refusal(source, *overrides):
    with pytest.raises(InputError) as caught:
        load_sweep(str(source), overrides)
    message = str(caught.value)
    assert "\n" not in message
    return message


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="s.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return write


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("name: a\ngird: {}", "line 2, gird", "did you mean 'grid'"),
        ("grid:\n  lr: [1]\n  widht:\n    - 8", "line 3, grid.widht", "did you mean 'width'"),
        ("groups:\n  a:\n    optimiser: sgd", "line 3, groups.a.optimiser", "did you mean 'optimizer'"),
        ("base: {LR: 1}", "line 1, base.LR", "did you mean 'lr'"),
        ("base: {xyz: 1}", "line 1, base.xyz", "one of dataset, image_size"),
        ("base:\nlr: 1", "line 2, lr", "indent it under"),
        ("base:\n  lr: 1\n  'lr': 2", "line 3, base.lr", "already on line 2"),
        ("groups:\n  a: {}\n  a: {}", "line 3, groups.a", "already on line 2"),
        ("grid: {lr: []}", "line 1, grid.lr", "empty"),
        ("seeds: []", "line 1, seeds", "empty"),
        ("seeds: 3", "line 1, seeds", "brackets"),
        ("grid: {lr: 0.1}", "line 1, grid.lr", "brackets"),
        ("grid:\n  lr:\n  - 0.01\n  - 1e-2", "line 4, grid.lr", "twice"),
        ("base: {lr: [1, 2]}", "line 1, base.lr", "under `grid:`"),
        ("base: {lr: .nan}", "line 1, base.lr", "number"),
        ("base: {temperature: nan}", "line 1, base.temperature", "finite"),
        ("base: {lr: 1e999}", "line 1, base.lr", "finite"),
        ("base: {lr: true}", "line 1, base.lr", "number"),
        ("base: {width: yes}", "line 1, base.width", "integer"),
        ("base: {width: 8.5}", "line 1, base.width", "integer"),
        ("base: {augment: 1}", "line 1, base.augment", "true or false"),
        ("base: {lr: 0}", "line 1, base.lr", "greater than 0"),
        ("base: {lr: null}", "line 1, base.lr", "number"),
        ("base: {momentum: 1}", "line 1, base.momentum", "less than 1"),
        ("base: {temperature: -1}", "line 1, base.temperature", "greater than or equal to 0"),
        ("base:\n  temperature:", "line 2, base.temperature", "missing"),
        ("grid: {weight_decay: [0,0005]}", "line 1, grid.weight_decay", "leading zero"),
        ("base: {model: MLP}", "line 1, base.model", "'mlp'"),
        ("base:\n  measures:\n  - sotl\n  - tse_emma", "line 4, base.measures", "tse_ema"),
        ("base: {measures: [sotl, sotl]}", "line 1, base.measures", "twice"),
        ("base: {seed: 1}\nseeds: [2]", "line 1, base.seed", "line 2"),
        ("groups:\n  a:\n    lr: 1\n    grid: {lr: [2]}", "line 4, groups.a.grid.lr", "line 3"),
        ("groups: [a, b]", "line 1, groups", "not a mapping"),
        ("groups:\n  a:\n  model: mlp", "line 3, groups.model", "not a mapping"),
        ("groups: {a/b: {}}", "line 1, groups.a/b", "cannot name a group"),
        ("name: ../up", "line 1, name", "folder"),
        ("name: ..", "line 1, name", "folder"),
        ("name:", "line 1, name", "folder"),
        ("# nothing yet", "line 1", "empty"),
        ("base:\n\tlr: 1", "line 2", "tabs"),
        ("grid:\n  lr: [1, 2\n  width: [8]", "line 3", "from line 2"),
        ("name: a\n---\nname: b", "line 2", "single document"),
        ("base: {lr: !!python/name:math.pi ''}", "line 1", "tags"),
        ("base: &a {lr: *a}", "line 1", "define &a above"),
    ],
)
def test_a_bad_file(write, text, place, words):
    start, _, rest = refusal(write(text)).partition(": ")
    assert start == f"s.yaml, {place}"
    assert words in rest


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["lr"], "KEY=VALUE"),
        (["temperature="], "missing"),
        (["dept=2"], "did you mean 'depth'"),
        (["learning_rate=2"], "did you mean 'lr'"),
        (["measures=sotl,tse_ema"], "brackets"),
        (["lr=0.1,0.2"], "brackets"),
        (["lr=[0.1"], "not valid YAML"),
        (["lr=[]"], "empty"),
        (["lr=[1,1.0]"], "twice"),
        (["lr=inf"], "finite"),
        (["seeds=3"], "brackets"),
        (["name=a/b"], "folder"),
        (["name=\udcff"], "UTF-8"),
        (["lr=1", "lr=2"], "earlier --set"),
        (["seed=1", "seeds=[2]"], "earlier --set"),
    ],
)
def test_a_bad_set(overrides, words):
    start, _, rest = refusal("thesis", *overrides).partition(": ")
    assert start == f"--set {overrides[-1]!r}"
    assert words in rest


def test_a_source_that_is_no_readable_text(write):
    assert "thesis" in refusal("thessis")
    assert "directory" in refusal(".")
    assert "UTF-8" in refusal(write("name: größer".encode("latin-1")))


def test_a_file_whose_stem_is_no_folder_name_needs_a_name(write):
    source = write("base:", name="...yaml")
    assert "`name:`" in refusal(source)
    assert load_sweep(source, ["name=fine"]).name == "fine"


def test_too_many_runs_are_refused_without_expanding_them():
    values = list(range(1, 1001))
    overrides = [f"{key}={values}" for key in ("lr", "width", "batch_size", "seeds")]
    assert "18,000,000,000,000 runs" in refusal("thesis", *overrides)


def test_the_run_limit_is_over_all_groups(write):
    grid = f"grid: {{ema_gamma: {[i / 100 for i in range(1, 101)]}, lr: {list(range(1, 1001))}}}\n"
    assert len(load_sweep(write(grid)).runs) == 1000
    assert "100,001 runs" in refusal(write(grid + "groups: {a: {}, b: {lr: 1, ema_gamma: 1}}"))


def test_the_size_limit(write):
    assert load_sweep(write("name: a\n".ljust(1_000_000, "#"))).name == "a"
    assert "1 MB" in refusal(write("name: a\n".ljust(1_000_001, "#")))


@pytest.mark.parametrize(("levels", "words"), [(20, "not a mapping"), (21, "20 levels"), (400_000, "20 levels")])
def test_the_nesting_limit(write, levels, words):
    assert words in refusal(write("[" * levels + "]" * levels))


def test_aliases_count_as_written_out(write):
    bomb = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, 12)]
    assert "1,000,000 values" in refusal(write("\n".join(["a0: &a0 x", *bomb])))
    chain = [f"  g{i}: &g{i} {{<<: *g{i - 1}}}" for i in range(1, 2000)]
    assert "20 levels" in refusal(write("\n".join(["groups:\n  g0: &g0 {}", *chain])))


PIECES = [
    "",
    "[",
    "]",
    "{",
    "}",
    ":",
    ",",
    "\n",
    " ",
    "\t",
    "&a ",
    "*a",
    "<<",
    "? ",
    "- ",
    "'",
    "!",
    "~",
    "é",
    "\0",
    "9",
]
VALID = "name: a\nbase: {lr: 1e-3, measures: [sotl]}\ngroups:\n  g: &a\n    grid: {width: [1, 2]}\n  h: {<<: *a}\n"


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.integers(0, len(VALID)), st.integers(0, 12), st.lists(st.sampled_from(PIECES), max_size=3))
def test_a_slip_of_the_hand_gives_runs_or_one_line(tmp_path_factory, start, length, pieces):
    path = tmp_path_factory.getbasetemp() / "slip.yaml"
    path.write_bytes((VALID[:start] + "".join(pieces) + VALID[start + length :]).encode())
    try:
        assert load_sweep(str(path)).runs
    except InputError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
