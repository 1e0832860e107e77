import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FORBIDDEN = {
    "worker": {"ray", "pydantic", "orchestrator", "analysis"},
    "analysis": {"ray", "torch", "torchvision", "orchestrator", "worker"},
}


def package_of(module):
    return module.removeprefix("gensweep.").partition(".")[0]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (package_of(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield package_of(node.module)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_keeps_to_what_it_may_import(package):
    imported = {name for path in (ROOT / package).rglob("*.py") for name in imported_by(path)}
    assert "pyarrow" in imported
    assert not imported & FORBIDDEN[package]


@pytest.mark.parametrize("command", ["gensweep --help", "gensweep status", "gensweep report", "analysis"])
def test_light_commands_load_neither_torch_nor_ray(command, unbroken_store, tmp_path):
    flags = (
        [] if "help" in command else [unbroken_store] if "status" in command else [unbroken_store, "--out", tmp_path]
    )
    words = [sys.executable, "-X", "importtime", "-m", *command.split(), *flags]
    log = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "ray"}
