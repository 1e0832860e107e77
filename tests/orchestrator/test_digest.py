"""If an edit changes what a function returns, its digest changes. Python itself is the judge of the first."""

import itertools
import random
import re
import sys
from textwrap import dedent

import pytest

from gensweep.orchestrator.plugins import name_plugin
from gensweep.orchestrator.plugins.adoption import StoredDigests
from gensweep.orchestrator.plugins.bundle import bundle
from gensweep.orchestrator.plugins.digest import digest
from gensweep.orchestrator.plugins.interference import interferences
from gensweep.orchestrator.plugins.old_digest import old_digest
from gensweep.worker import plugins
from gensweep.worker.config import Options
from tests.orchestrator.edits import EDITS, START


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Puts a program into a new folder."""
    (library := tmp_path / "site-packages").mkdir()
    (library / "patcher.py").write_text("import math\nmath.patched = 1")
    monkeypatch.syspath_prepend(library)
    numbers, path = itertools.count(), list(sys.path)

    def write(files):
        folder = tmp_path / str(next(numbers))
        for name, text in ({"main": files} if isinstance(files, str) else files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.py").write_text(text)
        return folder

    yield write
    sys.path[:] = path
    sys.modules.pop("patcher", None)


@pytest.fixture
def run(write):
    """The digest of a program's `net`, and what it returns. As in a process of its own."""

    def run(files):
        plugins._Importer().use()
        path, plugin = list(sys.path), name_plugin("main.py:net", write(files))
        sys.path[:] = path
        return plugin.digest, repr(plugins.call({"code": plugin.digest}))

    return run


def version(files, which):
    files = {"main": files} if isinstance(files, str) else files
    return {name: re.sub(r"<([^<>|]*)\|([^<>|]*)>", lambda found: found[which], text) for name, text in files.items()}


@pytest.mark.parametrize("files", EDITS.values(), ids=EDITS)
def test_an_edit_that_changes_the_result_changes_the_digest(run, files):
    (first_digest, first), (second_digest, second) = run(version(files, 1)), run(version(files, 2))
    assert first != second
    assert first_digest != second_digest
    assert run(version(files, 1))[0] == first_digest


PIECES = [
    *("W = {n}", "V = W + {n}", "SIZES = [{n}]", "from {m} import W", "from {m} import *", "import {m}"),
    *("from {m} import SIZES, Block", "import {m}\n{m}.W = {n}", "_ = SIZES.append({n})", "_ = (W := {n})"),
    *("_ = setattr(Block, 'width', W)", "def other(x=SIZES.append(W)): return {n}", "def helper(): return V + {n}"),
    *("class Other:\n    Block.width = {n}", "class Block:\n    width = {n}", "UNUSED = {n}", "from {m} import helper"),
]
COMMON = ["W = V = 0", "SIZES = []", "class Block:\n    width = 0", "def helper(): return W"]
RESULTS = ["W", "V", "SIZES", "Block.width", "helper()"]


@pytest.mark.slow
def test_random_edits_of_random_programs(run):
    generator, changed, kept = random.Random(0), 0, 0
    may_import = {"main": "abc", "a": "c", "b": "c", "c": "d", "d": ""}

    def piece(module):
        choices = [text for text in PIECES if may_import[module] or "{m}" not in text]
        return generator.choice(choices).format(
            n=generator.randint(1, 3), m=generator.choice(may_import[module] or "-")
        )

    for _ in range(25):
        program = {module: [piece(module) for _ in range(5)] for module in may_import}
        net = f"def net(): return {', '.join(generator.sample(RESULTS, 2))}"
        results = {}
        for _ in range(8):
            found, result = run({module: "\n".join([*COMMON, *lines, net]) for module, lines in program.items()})
            kept += found in results
            changed += bool(results) and result not in results.values()
            assert results.setdefault(found, result) == result, program
            module, place = generator.choice(["main", "main", "a", "b", "c"]), generator.randrange(5)
            match generator.randrange(4):
                case 0:
                    program["a"], program["b"] = program["b"], program["a"]
                case 1:
                    generator.shuffle(program[module])
                case _:
                    program[module][place] = piece(module)
    assert changed > 20 and kept > 10


USUAL = '''\
"""My network."""
import math
from dataclasses import dataclass

import torch
from torch import nn

WIDTH = 8


@dataclass
class Shape:
    depth: int = 2


class Net(nn.Module):
    def __init__(self, act: nn.Module = nn.ReLU()):
        super().__init__()
        self.layers = nn.Sequential(*[nn.LazyLinear(WIDTH) for _ in range(Shape().depth)], act)
        for layer in self.modules():
            layer.scale = math.sqrt(2)


def net():
    return Net().eval()
'''
UNRELATED = [
    "# A comment.\ndef size(run, power: float = 2.0, *, ks=(1, 2), eps=1e-8 * WIDTH) -> float | None:\n    return 1",
    "import numpy as np\nfrom scipy import stats\nSIGMAS = np.logspace(-3, 0, 4)\nKS = [2**k for k in range(WIDTH)]",
    "from typing import Optional\n@torch.no_grad()\ndef size(run, model: Optional[Net] = None, key=lambda x: x): pass",
    "import functools, logging\nlog = logging.getLogger(__name__)\n@functools.lru_cache(maxsize=2)\ndef size(): pass",
    "class Probe(Net):\n    'Doc.'\n    k: int = 3\n    @staticmethod\n    def f(x: torch.Tensor): return x",
    "DEVICE = torch.device('cuda' if torch.cuda.is_available() else 'cpu')\nLOSS = nn.CrossEntropyLoss()",
    "from helpers import norm, EPS\ndef size(run, eps=EPS / 2):\n    return norm(run)",
    "import helpers\ndef size(run, eps=helpers.EPS):\n    import sys\n    return sys.modules['helpers'].norm.__doc__",
]


@pytest.mark.parametrize("added", UNRELATED)
def test_code_that_the_function_cannot_reach_does_not_count(write, added):
    usual = USUAL.replace("nn.ReLU()", "None")
    folder = write({"main": usual, "renamed": f"{usual}\n{added}", "helpers": "EPS = 1\ndef norm(x): pass"})
    assert digest(bundle("renamed.py", folder), "net") == digest(bundle("main.py", folder), "net")


@pytest.mark.parametrize("used", ["log.debug('building')", "getLogger(__name__).info('')", "vars(Net())"])
def test_a_logger_or_an_objects_vars_does_not_make_the_whole_file_count(write, used):
    text = f"{USUAL}import logging\nfrom logging import getLogger\nlog = logging.getLogger(__name__)\n"
    text += f"def logged():\n    {used}\n"
    folder = write({"main": text, "longer": f"{text}def size(run): return 1"})
    assert digest(bundle("longer.py", folder), "logged") == digest(bundle("main.py", folder), "logged")


def test_only_the_default_of_an_unrelated_function_counts_and_not_the_main_files_name(write):
    text = "from a import W\ndef net(): return W\ndef size(run, x=print()):\n    return {}"
    folder = write({"main": text.format(1), "renamed": text.format(2), "a": "W = 1"})
    assert digest(bundle("renamed.py", folder), "net") == digest(bundle("main.py", folder), "net")


def test_a_usual_file_has_the_digest_that_the_first_release_gave_it(write):
    code = bundle("main.py", write(USUAL))
    assert digest(code, "net") == old_digest(code, "net") == "7fccd459eeb8405b"


def test_an_adopted_digest_outlasts_an_edit_that_only_the_old_digest_sees(write, tmp_path, monkeypatch):
    text = "import logging\nlog = logging.getLogger(__name__)\ndef net(): log.debug('')\n"
    before, after = (name_plugin("main.py:net", write(each)) for each in (text, f"{text}def size(run): return 1"))
    old = old_digest(before.code, "net")
    monkeypatch.setattr("gensweep.orchestrator.plugins.adoption.read_digests", lambda store: {before.digest: old})
    stored = StoredDigests(Options(str(tmp_path / "store"), "launch"))
    assert old_digest(after.code, "net") != old
    assert stored.may_be(after, old) and stored.name(after).digest == old


def test_parts_with_modules_of_one_name_each_keep_their_own(write):
    text = dedent("""\
        import sys
        def net():
            def forward():
                from a import W
                return W
            return sys.modules[__name__].V, forward
        V = {}""")
    named = [name_plugin("main.py:net", write({"main": text.format(n), "a": f"W = {n}"})) for n in (1, 2)]
    results = [plugins.call({"code": plugin.digest}) for plugin in named]
    assert [(value, forward()) for value, forward in results] == [(1, 1), (2, 2)]


def test_one_networks_file_does_not_change_anothers_and_a_measure_knows_the_classes_of_both(write):
    wide = "import base\nbase.Block.width = 64\nnet = base.net"
    base = "class Block:\n    width = 8\ndef net(): return Block()"
    folder = write({"base": base, "wide": wide, "size": "import base\ndef knows(x): return isinstance(x, base.Block)"})
    knows = name_plugin("size.py:knows", folder)
    networks = {8: name_plugin("base.py:net", folder, "model"), 64: name_plugin("wide.py:net", folder, "model")}
    for width, plugin in [*networks.items()] * 2:
        block = plugins.call({"code": plugin.digest})
        assert block.width == width and plugins.call({"code": knows.digest}, block)


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("import main\nmain.Block.width = 16", True),
        ("from main import *\n_ = SIZES.append(2)", True),
        ("from main import Block\nKINDS = (Block,)\nprint(end='')", False),
    ],
)
def test_a_measures_file_that_may_change_the_network_is_named(write, text, warns):
    folder = write({"main": START, "size": f"{text}\ndef size(run): return Block.width"})
    found = interferences([name_plugin("main.py:net", folder, "model"), name_plugin("size.py:size", folder)])
    assert ["size.py, line 2" in warning for warning in found] == [True] * warns


def test_a_digest_that_is_given_to_other_code_loads_that_code(write):
    for number in (1, 2):
        plugins.admit([plugins.Plugin("main.py:net", "stored", bundle("main.py", write(f"net = lambda: {number}")))])
        assert plugins.call({"code": "stored"}) == number
