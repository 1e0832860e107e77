"""The whole demo, both ways."""

import pandas as pd

from tests.orchestrator.lab import results
from tests.orchestrator.trackers import export_from_mlflow, own_trackers, reported_taus  # noqa: F401
from tests.slurm.jobs import Submission


def test_the_demo_gives_the_same_tables_as_a_job_that_runs_out_of_time_as_an_array_and_from_mlflow(lab):
    lab.environment |= {"SBATCH_GRES": "none"}
    array = Submission(lab, "slurm-array.sbatch", "demo", "--store", "array", array="0-1")
    del lab.environment["SBATCH_GRES"]
    assert array.ends().count("36 of 36 runs done.") == 2
    assert "predict the generalisation gap beyond chance" in " ".join(array.output.split())
    assert array.each("RestartCnt") == ["0", "0"]

    lab.hold(30)  # so that a fast machine runs out of time too
    job = Submission(lab, "slurm.sbatch", "demo", "--store", "job", "--log", "mlflow", time=4)
    job.says("The job is out of time, and requeues itself.")
    lab.release()
    assert "72 of 72 runs done" in job.ends()
    assert results(lab.folder / "job") == results(lab.folder / "array")

    export_from_mlflow(lab.folder, "demo")
    lab.run("report", "export.csv")
    of_job, of_array, of_export = (reported_taus(lab.folder / name / "report") for name in ("job", "array", "."))
    assert of_job.notna().sum() >= 6 * 5 + 10
    pd.testing.assert_series_equal(of_array, of_job, check_exact=True)
    pd.testing.assert_series_equal(of_export, of_job, check_exact=True)
