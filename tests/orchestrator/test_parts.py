"""The user's own parts: how a sweep names them, what their ids depend on, and that they train and measure."""

import json
import sys

import pandas as pd
import pytest
import torch

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep, select
from gensweep.worker.config import Options, RunConfig
from gensweep.worker.data.cache import load_tensors
from gensweep.worker.execution.measuring import MeasureFailed
from gensweep.worker.networks import count_parameters
from gensweep.worker.run import execute
from gensweep.worker.store import Store
from gensweep.worker.store.survey import survey
from gensweep.worker.training.trainer import Trainer
from tests.worker.samples import digits, same, small, trained

PARTS = """\
import numpy as np
import torch
from torch import nn

from my_blocks import activation

SCALE = 2


class Network(nn.Module):
    def __init__(self, shape, classes, hidden):
        super().__init__()
        self.conv, self.last = nn.Conv2d(shape[0], hidden * SCALE, 3), nn.LazyLinear(classes)

    def forward(self, x):
        return self.last(activation(self.conv(x)).view(len(x), -1))


def network(shape, classes, width=3, extra=0):
    return Network(shape, classes, width + extra)


def stripes(count, noise=0.5):
    labels = np.arange(count) % 3
    images = (100 * noise * np.random.rand(count, 5, 4) + 50 * labels[:, None, None]).astype(np.uint8)
    return images, labels, images[:9], labels[:9]


def size(run, power=2.0):
    return sum(weight.abs().pow(power).sum() for weight in run.network().parameters())
"""
BLOCKS = "def activation(x):\n    return x.relu()\n\n\ndef other(x):\n    return x\n"
BASE = "dataset: digits, train_size: 32, max_epochs: 2, model: parts.py:network"


@pytest.fixture
def sweep(tmp_path):
    """Loads a sweep from a folder that is not the working directory."""

    def load(base=BASE, rest="", parts=PARTS, blocks=BLOCKS, changes=()):
        for name, text in {"parts.py": parts, "my_blocks.py": blocks, "s.yaml": f"base: {{{base}}}\n{rest}"}.items():
            (tmp_path / name).write_text(text)
        return load_sweep(str(tmp_path / "s.yaml"), changes)

    return load


def stored(sweep, folder):
    Store(str(folder)).create()
    for run in sweep.runs:
        execute(run, Options(str(folder), "test", plugins=sweep.plugins))
    return pd.read_parquet(folder / "runs"), pd.read_parquet(folder / "measures")


def test_a_parts_settings_can_be_axes_and_only_those_that_it_takes_count(sweep):
    loaded = sweep(rest="grid: {model.extra: [0, 1], width: [1, 2], depth: [1, 2]}")
    assert [count_parameters(run.config) for run in loaded.runs] == [2 * hidden * 370 + 10 for hidden in (1, 2, 2, 3)]
    assert len(select(loaded, ["model.extra=1", "model=some/where/parts.py:network"])) == 2
    assert all(RunConfig.from_settings(run.config.settings()).run_id == run.run_id for run in loaded.runs)
    assert sweep().runs[0].run_id == sweep(f"{BASE}, width: 3, model.extra: 0").runs[0].run_id


@pytest.mark.parametrize(
    ("file", "old", "new", "retrains"),
    [
        ("parts", "power=2.0", "power=3.0", False),
        ("parts", "import torch\n", "import torch, math\nLOW, HIGH = 0, math.exp(2)\n", False),
        ("parts", "def size", "@torch.no_grad()\ndef size", False),
        ("parts", "    return Network(", '    "A docstring."\n\n    return  Network(  # why\n', False),
        ("parts", "SCALE = 2", "SCALE = 2\nif __name__ == '__main__':\n    print(network)", False),
        ("blocks", "return x\n", "return -x\n", False),
        ("parts", "width + extra", "width - extra", True),
        ("parts", "SCALE, 3)", "SCALE, 5)", True),
        ("parts", "SCALE = 2", "SCALE = 4", True),
        ("parts", "SCALE = 2", "SCALE = 2\nSCALE += 1", True),
        ("parts", "import activation", "import other as activation", True),
        ("parts", "def stripes", "Network.forward = lambda self, x: x\ndef stripes", True),
        ("blocks", "relu", "tanh", True),
    ],
)
def test_only_an_edit_that_can_reach_the_network_makes_new_runs(sweep, file, old, new, retrains):
    text = {"parts": PARTS, "blocks": BLOCKS}[file]
    assert old in text
    assert (sweep().runs[0].run_id != sweep(**{file: text.replace(old, new)}).runs[0].run_id) == retrains


@pytest.mark.parametrize(
    "indirect",
    [
        "ALL = []\ndef keep(f):\n    ALL.append(f)\n@keep\ndef make():\n    return 1\ndef network():\n    ALL[0]()",
        "def make():\n    return 1\ndef network():\n    globals()['make']()",
        "def network():\n    import my_blocks\n    getattr(my_blocks, 'make')()",
        "from my_blocks import *\ndef network():\n    make()",
        "import functools\n@functools.singledispatch\ndef make(x):\n    return 1\ndef network():\n    pass",
        "class A: pass\nclass B(A):\n    def f(self):\n        return 1\ndef network():\n    A.__subclasses__()",
    ],
    ids=["registry", "globals", "late import", "star", "a library's decorator", "subclass"],
)
def test_code_that_is_reached_indirectly_counts(sweep, indirect):
    blocks = "def make():\n    return 1"
    edited = sweep(parts=indirect.replace("return 1", "return 2"), blocks=blocks.replace("return 1", "return 2"))
    assert sweep(parts=indirect, blocks=blocks).runs[0].run_id != edited.runs[0].run_id


def test_a_package_travels_whole_and_a_library_does_not(sweep, tmp_path):
    (tmp_path / "my_lab" / "nets").mkdir(parents=True)
    (tmp_path / "my_lab" / "nets" / "small.py").write_text(PARTS.replace("from my_blocks", "from ..layers"))
    (tmp_path / "my_lab" / "layers.py").write_text(BLOCKS)
    loaded = sweep("dataset: digits, model: my_lab.nets.small:network, optimizer: torch.optim:RMSprop")
    assert [set(part.code.files) for part in loaded.plugins] == [
        {"my_lab", "my_lab.nets", "my_lab.nets.small", "my_lab.layers"},
        set(),
    ]
    assert count_parameters(loaded.runs[0].config) == 2230


def test_a_file_may_have_the_name_of_another_module(sweep, tmp_path):
    for name in ("analysis", "statistics", "my nets-v1.2"):
        (tmp_path / f"{name}.py").write_text(f"{PARTS}\nNAME = {name!r}".replace("SCALE = 2", f"SCALE = {len(name)}"))
        assert (
            count_parameters(sweep(f"dataset: digits, model: '{name}.py:network'").runs[0].config)
            == 1110 * len(name) + 10
        )
    assert not any(hasattr(sys.modules[ours], "NAME") for ours in ("gensweep.analysis", "statistics"))


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ("model: part.py:network", r"line 1, base.model: cannot read .*part.py"),
        ("model: parts.py", "or your own as file.py:function"),
        ("model: parts.py:netwrok", "parts.py has no function 'netwrok'"),
        ("model: no_such_module:network", "no module no_such_module"),
        (f"{BASE}, model.extr: 1", "line 1, base.model.extr: .* did you mean 'model.extra'"),
        (f"{BASE}, model.width: 1", "no key 'model.width'"),
        ("model.extra: 1", "no key 'model.extra'"),
        (f"{BASE}, dropout: 0.5", "no argument `dropout`, and would ignore it"),
        ("optimizer: torch.optim:Adam, momentum: 0.9", "no argument `momentum`"),
        ("optimizer: parts.py:size", "no argument `lr`"),
        ("dataset: parts.py:stripes", "needs dataset.count"),
        ("measures: [parts.py:size], size.p: 1", "did you mean 'size.power'"),
        ("measures: [parts.py]", "file.py:function"),
        ("measures: [parts.py:margin]", "taken by a built-in"),
    ],
)
def test_a_part_that_cannot_be_meant_is_refused_with_the_cause(sweep, base, cause):
    with pytest.raises(InputError, match=cause):
        sweep(base, parts=f"{PARTS}\nmargin = size")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("SCALE = 2", "SCALE = (", "not valid Python"),
        ("SCALE = 2", "import missing_library", r"No module named 'missing_library', at .*parts.py, line 7"),
        ("LazyLinear(classes)", "LazyLinear(1000)", r"gives \(2, 1000\) for 2 images of 10 classes"),
        ("Conv2d(shape[0]", "Conv2d(3", r"raised RuntimeError.*parts.py, line 16"),
        ("return Network(", "Network(", "returns NoneType"),
    ],
)
def test_a_broken_network_is_found_before_training(sweep, old, new, cause):
    with pytest.raises(InputError, match=cause):
        count_parameters(sweep(parts=PARTS.replace(old, new)).runs[0].config)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("images[:9],", "images[:9] / 255,", r"uint8 \(count, 5, 4\) in its training set, but float64"),
        ("% 3", "% 3 - 1", "labels from -1 to 1"),
        (", images[:9], labels[:9]", "", "2 things"),
        ("labels[:9]", "labels[:8]", "9 inputs for 8 targets"),
    ],
)
def test_a_broken_data_set_is_refused(sweep, old, new, cause):
    (run,) = sweep("dataset: parts.py:stripes, dataset.count: 12", parts=PARTS.replace(old, new)).runs
    with pytest.raises(InputError, match=cause):
        load_tensors(run.config.dataset_spec)


def test_every_kind_of_part_at_once(sweep, tmp_path):
    own = "dataset: parts.py:stripes, dataset.count: 30, model: parts.py:network, optimizer: torch.optim:RMSprop"
    loaded = sweep(f"{own}, measures: [all, parts.py:size], noise_draws: 2", "grid: {size.power: [1, 2]}")
    (tmp_path / "parts.py").unlink()
    runs, measures = stored(loaded, tmp_path / "store")
    assert (runs.state[0], runs.test_accuracy[0], runs.parameters[0]) == ("converged", 1, 6 * 10 + 37 * 3)
    weights = torch.load(tmp_path / "store" / runs.weights[0] / "final.pt", weights_only=True).values()
    sizes = {json.loads(row.settings)["power"]: row.value for row in measures[measures.measure == "size"].itertuples()}
    assert sizes == pytest.approx({p: sum(weight.abs().pow(p).sum().item() for weight in weights) for p in (1, 2)})
    assert set(measures[measures.value.isna()].measure) <= {
        *("alpha", "alpha_weighted", "nwot"),  # for which the network is too narrow
        "sharpness_bound",
        *(f"condition_{c}" for c in ("mu", "c2", "c3")),
    }


def test_torchs_optimiser_trains_and_resumes_as_the_built_in_one_does(sweep):
    settings = {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01, "schedule": "cosine", "max_epochs": 4}
    built_in = small(**settings)
    (run,) = sweep(json.dumps(built_in.settings() | {"optimizer": "torch.optim:SGD"})[1:-1]).runs
    resumed = Trainer(run.config, digits()[0])
    first = trained(run.config, 2, digits()[0])
    checkpoint = first.checkpoint()
    first.train_epoch()
    resumed.resume(checkpoint)
    resumed.train_epoch()
    same(resumed.weights["final"], first.weights["final"])
    torch.testing.assert_close(resumed.weights["final"], trained(built_in, 3, digits()[0]).weights["final"])


MEASURES = """
def broken(run):
    run.losses.clear()
    raise KeyError("first fault")

def also_broken(run):
    return "a word"

def late(run):
    return run.network("epoch5")

def lucky(run):
    return torch.rand(()), 0.5
"""


def test_a_measure_that_raises_costs_only_its_own_value(sweep, tmp_path):
    names = ", ".join(f"parts.py:{name}" for name in ("broken", "also_broken", "late", "lucky"))
    loaded = sweep(f"{BASE}, measures: [{names}, sotl]", parts=PARTS + MEASURES)
    with pytest.raises(
        MeasureFailed, match=r"broken \(and 1 more\) raised KeyError: 'first fault', at .*parts.py, line"
    ):
        stored(loaded, tmp_path / "store")
    rows = pd.read_parquet(tmp_path / "store" / "measures").set_index("measure")
    assert set(rows.index) == {"sotl", "late", "lucky"} and rows.standard_error["lucky"] == 0.5
    assert "after epoch 5, and the run has not got that far" in rows.reason["late"]
    (state,) = survey(Store(str(tmp_path / "store")), [loaded.runs[0].run_id]).values()
    assert state.state == "max_epochs"
    assert 'raise KeyError("first fault")' in state.attempt["traceback"] and "a word" in state.attempt["traceback"]
    _, alone = stored(sweep(f"{BASE}, measures: [parts.py:lucky]", parts=PARTS + MEASURES), tmp_path / "other")
    assert alone.value[0] == rows.value["lucky"]
