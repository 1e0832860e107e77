"""Users had measures and hyper-parameters under names that built-in measures have since been given."""

import pandas as pd
import pytest

import gensweep
from gensweep.orchestrator.sweep.settings import read_measure
from gensweep.worker.measures import MEASURES
from gensweep.worker.measures.registry import FIRST_FAMILIES

LATER = {key for name, m in MEASURES.items() if m.family not in FIRST_FAMILIES for key in (name, *m.settings)}
LATER -= {key for m in MEASURES.values() if m.family in FIRST_FAMILIES for key in m.settings}


def test_a_users_measure_may_have_any_later_name(tmp_path):
    (tmp_path / "mine.py").write_text("".join(f"def {name}(run):\n    return 1\n" for name in LATER))
    assert {"path_norm", "alpha", "spectral_norm"} <= LATER
    assert {read_measure(f"mine.py:{name}", tmp_path).function for name in LATER} == LATER


@pytest.mark.slow
def test_it_keeps_its_column_beside_the_built_in_one(lab):
    (lab.folder / "mine.py").write_text("def param_norm(run):\n    return -len(run.losses)\n")
    lab.run("train", "tiny.yaml", "--set", "measures=[mine.py:param_norm]", "--set", "max_epochs=2")
    lab.run("measure", lab.store, "param_norm", "--no-ray")
    runs = gensweep.load(lab.store)
    assert runs.param_norm.tolist() == [-2] * 3 and (runs.built_in_param_norm > 0).all()
    directions = pd.read_csv(lab.store / "report/statistics.csv").set_index("measure").direction
    assert directions.dropna().to_dict() == {"built_in_param_norm": "rises"}

    assert "3 values" in lab.run("measure", lab.store, "param_norm", "--drop", "--dry-run")
    assert "Left with" not in lab.run("measure", lab.store, "built_in_param_norm", "--drop")
    runs = gensweep.load(lab.store)
    assert runs.param_norm.tolist() == [-2] * 3 and "built_in_param_norm" not in runs
