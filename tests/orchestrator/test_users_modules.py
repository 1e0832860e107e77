"""Researchers have an analysis.py or a worker.py of their own, and plugins of the first release import gensweep's."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

import gensweep
from gensweep.orchestrator.plugins import name_plugin
from gensweep.orchestrator.plugins.bundle import bundle
from gensweep.orchestrator.plugins.digest import digest
from gensweep.orchestrator.plugins.old_digest import old_digest
from gensweep.worker import plugins
from tests.orchestrator.lab import ROOT

NAMES = ["analysis", "orchestrator", "worker"]
NEVER_MEANT = {name: f"raise SystemExit('this is my own {name}.py')" for name in NAMES}
# Each with the digest that the first release gave it.
OLD_PLUGINS = {
    "from worker.measures import Undefined\ndef f(): return Undefined": ("f0d912d0f897b074", gensweep.Undefined),
    "import worker.measures\ndef f(): return worker.measures.Undefined": ("0266e84e058ef71e", gensweep.Undefined),
    "from worker import measures\ndef f(): return measures.Undefined": ("501f5050664140ec", gensweep.Undefined),
    "import analysis\ndef f(): return analysis.load": ("71fb4ca2fec0ae73", gensweep.load),
    "import analysis as a\ndef f(): return a.AnalysisError": ("e584be713b803b33", gensweep.AnalysisError),
    "def f():\n    from analysis import evaluate\n    return evaluate": ("474afbc78b57fdeb", gensweep.evaluate),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.py").write_text(text)
    return folder


def call(plugin):
    return plugins.call({"code": plugin.digest})


@pytest.fixture(autouse=True)
def own_importer():
    plugins._Importer().use()
    yield
    plugins._Importer().use()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "text",
    [
        "import {0}\ndef f(): return {0}.load()",
        "from {0} import load\ndef f(): return load()",
        "from {0} import run\ndef f(): return run()",
        "import importlib\ndef f(): return importlib.import_module('{0}').run()",
    ],
)
def test_the_users_module_travels_and_counts(tmp_path, name, text):
    found = {}
    for width in (1, 2):
        files = {"main": text.format(name), name: "from sizes import W\ndef load(): return W\nrun = load"}
        plugin = name_plugin("main.py:f", write(tmp_path, files | {"sizes": f"W = {width}"}))
        (tmp_path / f"{name}.py").unlink()
        found[plugin.digest] = call(plugin)
    assert list(found.values()) == [1, 2]


@pytest.mark.parametrize("beside", [{}, NEVER_MEANT, {"worker/__init__": "not Python", "analysis/plots": ""}])
@pytest.mark.parametrize("text", OLD_PLUGINS, ids=range(len(OLD_PLUGINS)))
def test_a_plugin_of_the_first_release_gets_gensweeps_and_keeps_its_digest(tmp_path, monkeypatch, text, beside):
    monkeypatch.syspath_prepend(write(tmp_path, {"main": text} | beside))  # as `python -m gensweep` does
    plugin, (released, meant) = name_plugin("main.py:f", tmp_path), OLD_PLUGINS[text]
    assert call(plugin) is meant
    assert plugin.digest == old_digest(plugin.code, "f") == released


@pytest.mark.parametrize("name", ["analysis", "worker"])
def test_so_does_one_that_has_such_a_name_itself(tmp_path, name):
    for text, (released, meant) in OLD_PLUGINS.items():
        plugin = name_plugin(f"{name}.py:f", write(tmp_path, {name: f"{text}\ndef load(): pass"}))
        assert call(plugin) is meant and plugin.digest == released


def test_so_does_one_in_any_clone(tmp_path):
    clone = {"orchestrator/launch": "", "worker/measures/__init__": "Undefined = 1", "analysis/__init__": "load = 1"}
    for text, (released, meant) in OLD_PLUGINS.items():
        plugin = name_plugin("main.py:f", write(tmp_path, {"main": text} | clone))
        assert call(plugin) is meant and plugin.digest == released


def test_old_runs_are_found_though_an_unused_import_now_means_the_users_file(tmp_path):
    alone = bundle("main.py", write(tmp_path, {"main": "import analysis\ndef f(): return 1"}))
    beside = bundle("main.py", write(tmp_path, {"analysis": "import noisy\nprint()", "noisy": "print()"}))
    assert digest(beside, "f") != old_digest(beside, "f") == old_digest(alone, "f")


def test_one_process_holds_plugins_of_both_kinds(tmp_path):
    old = "def f():\n    import worker.measures\n    return worker.measures.Undefined"
    write(tmp_path, {"old": old, "new": "def f():\n    import worker\n    return worker.W", "worker": "W = 3"})
    named = [name_plugin(f"{name}.py:f", tmp_path) for name in ("old", "new")]
    assert [call(plugin) for plugin in named * 2] == [gensweep.Undefined, 3] * 2


@pytest.mark.parametrize("reference", ["worker.py:Net", "worker:Net"])
def test_a_measure_knows_the_classes_of_a_network_in_worker_py(tmp_path, reference):
    write(tmp_path, {"worker": "class Net: pass", "analysis": "from worker import Net\ndef f(): return Net"})
    network, measure = name_plugin(reference, tmp_path, "model"), name_plugin("analysis.py:f", tmp_path)
    assert type(call(network)) is call(measure)


def test_a_module_in_a_folder_that_the_plugin_puts_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    text = f"import sys\nsys.path.insert(0, {str(tmp_path / 'lib')!r})\nimport worker\ndef f(): return worker.W"
    plugin = name_plugin("main.py:f", write(tmp_path, {"main": text, "lib/worker": "W = 3", "worker/log": ""}))
    assert call(plugin) == 3 and "worker" in plugin.code.files


PLAIN = "{}\nWIDTH = 8\ndef net(): return WIDTH\n{}\ndef size(run): return 1"


@pytest.mark.parametrize(
    ("imports", "decorator"),
    [
        ("import gensweep", "@gensweep.declare(direction='rises', is_logarithm=True)"),
        ("import gensweep as gs", "@gs.declare()"),
        ("from gensweep import Undefined, declare", "@declare(sees_test_set=True)"),
    ],
)
def test_a_declaration_changes_no_digest(tmp_path, imports, decorator):
    write(tmp_path, {"plain": PLAIN.format("", ""), "declared": PLAIN.format(imports, decorator)})
    plain, declared = bundle("plain.py", tmp_path), bundle("declared.py", tmp_path)
    for function in ("net", "size"):
        assert digest(declared, function) == digest(plain, function)
        assert old_digest(declared, function) == old_digest(plain, function)
    assert plugins.load(name_plugin("declared.py:size", tmp_path).digest).gensweep_traits


@pytest.mark.parametrize(
    ("imports", "decorator", "may_act"),
    [
        ("import gensweep\nWAY = 'rises'", "@gensweep.declare(direction=WAY)", False),
        ("import gensweep\ndef way(): pass", "@gensweep.declare(direction=way())", True),
        ("from gensweep import declare\ndef declare(): return print", "@declare()", True),
    ],
)
def test_a_decorator_that_may_run_the_users_code_still_counts(tmp_path, imports, decorator, may_act):
    write(tmp_path, {"plain": PLAIN.format(imports, ""), "declared": PLAIN.format(imports, decorator)})
    assert (digest(bundle("declared.py", tmp_path), "net") != digest(bundle("plain.py", tmp_path), "net")) == may_act


MEASURES = {
    "analysis": "def twice(x): return 2 * x",
    "orchestrator": NEVER_MEANT["orchestrator"],
    "worker": "SEVEN = 7",
    "errors": "ONE = 1",
    "new": "import errors, worker\nfrom analysis import twice\ndef mine(run): return twice(worker.SEVEN) + errors.ONE",
    "old": "from worker.measures import Undefined\ndef null(run): raise Undefined('as it should be')",
}


@pytest.mark.parametrize("command", ["train", pytest.param("launch", marks=pytest.mark.slow)])
def test_a_sweep_runs_in_a_folder_with_such_files(lab, command):
    write(lab.folder, MEASURES)
    changes = ["--set", "max_epochs=1", "--set", "measures=[new.py:mine, old.py:null]", "--only", "lr=0.01"]
    lab.run(command, "tiny.yaml", *changes)
    table = pd.read_parquet(lab.store / "measures").set_index("measure")
    assert table.value["mine"] == 15 and table.reason["null"] == "as it should be"


@pytest.mark.parametrize("way", ["script", "module", "import"])
def test_gensweep_starts_beside_such_files_and_a_clone_of_its_name(tmp_path, way):
    write(tmp_path, NEVER_MEANT)
    (tmp_path / "gensweep").symlink_to(ROOT)
    program = {
        "script": [Path(sysconfig.get_path("scripts"), "gensweep"), "measures"],
        "module": [sys.executable, "-m", "gensweep", "measures"],
        "import": [sys.executable, "-c", "import gensweep; print(*gensweep.load('thesis'))"],
    }
    environment = os.environ | {"PYTHONPATH": str(ROOT)}  # as an editable install has it
    assert "sotl" in subprocess.check_output(program[way], cwd=tmp_path, env=environment, text=True)


def test_a_declaration_holds_for_the_values_that_were_taken_before_it(finished):
    def measure(decorator):
        (finished.folder / "mine.py").write_text(f"import gensweep\n{decorator}\ndef peek(run): return run.losses[0]")
        return " ".join(finished.run("measure", finished.store, "mine.py:peek", "--no-ray").split())

    said = "cannot predict the gap without it: peek"
    assert said not in measure("")
    declared = measure("@gensweep.declare(sees_test_set=True)")
    assert "3 done, 0 to go" in declared and said in declared
    finished.run("fetch", finished.store, "copy")
    assert said in " ".join(finished.run("report", "copy").split())
    assert said not in measure("")
