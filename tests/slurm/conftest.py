import tempfile
from pathlib import Path

import pytest

from tests.orchestrator.conftest import unbroken, unbroken_store  # noqa: F401
from tests.orchestrator.lab import Lab, until
from tests.orchestrator.ray_cluster import PRETEND
from tests.slurm.cluster import Slurm, shell


@pytest.fixture(scope="session")
def slurm(own_machine):
    slurm = Slurm(Path(tempfile.mkdtemp(dir=own_machine["TMPDIR"])))
    slurm.start()
    return slurm


@pytest.fixture
def lab(tmp_path, own_machine, slurm):
    """Its environment is a user's, without the settings that keep the other tests' Ray to loopback."""
    users = {name: value for name, value in own_machine.items() if not name.startswith("RAY_")}
    lab = Lab(
        tmp_path, users | PRETEND | {"TMPDIR": str(slurm.scratch), "SLURM_CONF": str(slurm.folder / "slurm.conf")}
    )
    yield lab
    shell("scancel --me")
    until(lambda: not shell("squeue --noheader"))
    lab.close()
