"""Nothing but a run touches its random numbers."""

from gensweep.orchestrator.jobs.job import make_job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.orchestrator.view.progress import Progress
from gensweep.worker import plugins
from gensweep.worker.store.survey import RunState

PARTS = """\
from torch import nn


def watched(width):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.Dropout(0.3), nn.Linear(width, 10))
"""
SWEEP = """\
name: tiny
base: {dataset: digits, model: parts.py:watched, lr: 0.05, max_epochs: 2, milestone: 0, measures: [sotl]}
grid: {width: [16, 24]}
"""


def test_telling_the_time_left_runs_none_of_the_users_code(lab, monkeypatch):
    """It is done in a thread beside the run, where even drawing numbers and putting the state back would tell."""
    (lab.folder / "parts.py").write_text(PARTS)
    (lab.folder / "tiny.yaml").write_text(SWEEP)
    lab.run("train", "tiny.yaml", "--only", "width=16")
    job = make_job(str(lab.folder / "tiny.yaml"), str(lab.store))
    plan = make_plan(job)
    progress, calls, call = Progress(plan), [], plugins.call
    monkeypatch.setattr(plugins, "call", lambda *given, **named: calls.append(given) or call(*given, **named))
    progress.states[plan.missing[0].run_id] = RunState(is_active=True)
    assert progress.summary().endswith("left")
    assert not calls
