"""That `pytest -m gpu` finds every GPU test on a machine that has torch and little else."""

import subprocess
import sys
from pathlib import Path

import pytest

MISSING = ["ray", "pydantic", "openpyxl", "moto", "boto3", "playwright"]


def collect(*arguments, missing=()):
    """Importing a module that is None in `sys.modules` fails as if it were not installed."""
    code = f"import sys, pytest; sys.modules.update(dict.fromkeys({missing})); sys.exit(pytest.main())"
    words = [sys.executable, "-c", code, "--collect-only", "-q", *arguments]
    return subprocess.run(words, cwd=Path(__file__).parents[1], capture_output=True, text=True)


def names(collection):
    assert collection.returncode == pytest.ExitCode.OK, collection.stdout
    return [line for line in collection.stdout.splitlines() if "::" in line]


def test_a_bare_machine_collects_every_gpu_test():
    everywhere = collect("-m", "(gpu)")  # the same tests, but with no folder left out
    assert names(collect("-m", "gpu", missing=MISSING)) == names(everywhere) != []


def test_a_missing_library_is_an_error_in_any_other_selection():
    collection = collect("tests/orchestrator/test_s3.py", missing=["boto3"])
    assert collection.returncode == pytest.ExitCode.INTERRUPTED and "boto3" in collection.stdout
