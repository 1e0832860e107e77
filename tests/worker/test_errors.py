"""An error's description points at the user's line, wherever their code and ours are installed."""

import types

import pytest
import torch
from torch import nn

from gensweep.worker.tracebacks import describe_error

INSTALLED = "/env/lib/site-packages"


def function(module, path, body, **names):
    """A function whose `body` is on line 2 of that module."""
    loaded = types.ModuleType(module)
    vars(loaded).update(names, torch=torch)
    exec(compile(f"def run(*arguments):\n    {body}", path, "exec"), vars(loaded))
    return loaded.run


def described(work, *arguments):
    with pytest.raises(Exception) as raised:
        work(*arguments)
    return describe_error(raised.value)


@pytest.mark.parametrize("ours", ["/src", INSTALLED])
@pytest.mark.parametrize("theirs", ["/home/me", INSTALLED])
@pytest.mark.parametrize(
    "below",
    [
        function("gensweep.worker.measures", "/src/worker/measures.py", "raise ValueError('no.')"),
        function("einops", f"{INSTALLED}/einops.py", "raise ValueError('no')"),
        function("torch.nn", "/src/pytorch/torch/nn.py", "raise ValueError('no\\nmore')"),
        function("json", "/usr/lib/python/json.py", "raise ValueError('no')"),
    ],
    ids=["gensweep", "a library", "torch from source", "Python's library"],
)
def test_the_users_innermost_line_is_named(ours, theirs, below):
    inner = function("lab.layers", f"{theirs}/lab/layers.py", "below()", below=below)
    outer = function("lab.nets", f"{theirs}/lab/nets.py", "inner()", inner=inner)
    caller = function("gensweep.worker.plugins", f"{ours}/worker/plugins.py", "outer()", outer=outer)
    assert described(caller) == f"ValueError: no, at {theirs}/lab/layers.py, line 2"


def test_without_a_line_of_theirs_the_layer_is_named():
    network = nn.Sequential(nn.Flatten(), nn.Sequential(nn.ReLU(), nn.Linear(3, 2)))
    assert described(network, torch.ones(2, 4)).endswith("(2x4 and 3x2), in the layer '1.1' (Linear)")


def test_or_else_no_place():
    assert described(function("gensweep.worker.plugins", "/src/worker/plugins.py", "assert False")) == "AssertionError"
