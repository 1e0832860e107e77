"""Imports run one way, so that each folder can be read, and loaded, without those that build on it."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def circle_in(folder, package):
    """A circle among the package's own folders and files, counting imports in functions and for types too."""
    members = {path.stem: path for path in folder.iterdir() if not path.name.startswith("_")}
    uses = defaultdict(set)
    for name, member in members.items():
        for path in member.rglob("*.py") if member.is_dir() else [member]:
            others = {
                module[len(package) + 1 :].partition(".")[0]
                for module in imported(path)
                if module.startswith(f"{package}.")
            }
            uses[name] |= (others & members.keys()) - {name}
    assert any(uses.values())
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return set(error.args[1])
    return None


@pytest.mark.parametrize(
    "package", ["gensweep", "gensweep.analysis", "gensweep.analysis.study", "gensweep.orchestrator", "gensweep.worker"]
)
def test_there_is_no_import_circle(package):
    assert circle_in(ROOT.joinpath(*package.split(".")), package) is None


def test_a_circle_is_found(tmp_path):
    (tmp_path / "reading").mkdir()
    (tmp_path / "reading" / "table.py").write_text("def read():\n    from ours import study")
    (tmp_path / "study.py").write_text("from ours.reading.table import read")
    assert circle_in(tmp_path, "ours") == {"reading", "study"}


def test_importing_gensweep_and_its_formats_names_loads_no_numerical_library():
    program = "import sys, gensweep.format.settings, gensweep.format.states; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert not {"torch", "pandas", "numpy", "pyarrow", "tqdm"} & set(loaded.stdout.split())
