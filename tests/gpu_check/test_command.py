"""The command, as it is typed."""

import json
import os
import subprocess
import sys

import pytest

from gensweep.orchestrator.cluster.identity import ROOT

# As on a bare GPU machine. And a process that has started CUDA, or counted its devices, cannot fork one that uses it.
BARE = """
import runpy, sys, torch
sys.modules.update(dict.fromkeys(["ray", "pydantic", "openpyxl"]))
count, parent = torch._C._cuda_getDeviceCount if torch.version.cuda else None, __import__("os").getpid()
def counted():
    assert __import__("os").getpid() != parent, "CUDA was touched before a fork"
    return count()
torch._C._cuda_getDeviceCount = counted
runpy.run_module("scripts.gpu_check", run_name="__main__")
"""


def check(*words):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    words = [sys.executable, "-c", BARE, *map(str, words)]
    return subprocess.run(words, cwd=ROOT.parent, env=environment, capture_output=True, text=True, timeout=300)


def test_without_a_gpu_it_ends_with_status_2(data, tmp_path):
    ended = check("--data", data, "--out", tmp_path)
    assert (ended.returncode, ended.stderr) == (
        2,
        "Error: There is no GPU here; --pretend rehearses the check on the CPU.\n",
    )
    assert json.loads((tmp_path / "gpu_check.json").read_text())["rows"]["machine"]["status"] == "failed"


@pytest.mark.parametrize(
    ("words", "cause"), [(["--data", "/nowhere"], "There is no folder /nowhere"), (["--minutes", "nan"], "--minutes")]
)
def test_bad_input_is_named(data, tmp_path, words, cause):
    ended = check("--data", data, "--out", tmp_path, "--pretend", *words)
    assert ended.returncode == 2 and cause in ended.stderr and "Traceback" not in ended.stderr


def test_when_the_minutes_run_out_every_row_is_accounted_for(data, tmp_path):
    ended = check("--data", data, "--out", tmp_path, "--pretend", "--minutes", 0.6)
    rows = json.loads((tmp_path / "gpu_check.json").read_text())["rows"]
    assert ended.returncode == 1 and "of 43 rows passed" in ended.stdout, ended.stderr
    assert rows["machine"]["gpu"] == "pretend GPU" and rows["bf16 compiled: largest"]["status"] == "not reached"
    assert "failed" not in {row["status"] for row in rows.values()}
