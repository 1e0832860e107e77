"""slurm-array.sbatch: a sweep as a job array."""

from tests.orchestrator.lab import results
from tests.slurm.cluster import shell
from tests.slurm.jobs import Submission


def test_a_task_that_is_out_of_time_requeues_only_itself(lab, unbroken):
    lab.hold(5)
    array = Submission(lab, "slurm-array.sbatch", "tiny.yaml", "--checkpoint-every", 100_000, array="0-1")
    array.holds(lab, 2)
    status = lab.run("status", lab.store)
    assert "training shard 0/2" in status and "training shard 1/2" in status
    shell(f"scontrol update JobId={array.id}_1 EndTime=now+70")  # the last task, whose id is the array's
    array.says("requeues itself")
    lab.release()
    assert array.ends().count("resumed after epoch 5") == 1
    assert array.each("RestartCnt") == ["0", "1"]
    assert results(lab.store) == unbroken
    assert (lab.store / "report/report.html").exists()


def test_an_array_that_counts_from_one_is_told_so(lab):
    assert "--array=0-0" in Submission(lab, "slurm-array.sbatch", "tiny.yaml", array="1").ends("FAILED")
