import shutil

import pytest

from tests.orchestrator.lab import Lab, results
from tests.orchestrator.ray_cluster import cluster_for
from tests.orchestrator.two_stores import here, two_trained, typed

__all__ = ["here", "two_trained", "typed"]  # fixtures


@pytest.fixture
def lab(tmp_path, own_machine):
    lab = Lab(tmp_path, own_machine)
    yield lab
    lab.close()


@pytest.fixture
def cluster(lab):
    with cluster_for(lab) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def unbroken_store(tmp_path_factory, own_machine):
    lab = Lab(tmp_path_factory.mktemp("unbroken"), own_machine)
    lab.run("train", "tiny.yaml")
    return lab.store


@pytest.fixture(scope="session")
def unbroken(unbroken_store):
    return results(unbroken_store)


@pytest.fixture
def finished(lab, unbroken_store):
    """A lab whose store already holds the whole sweep."""
    shutil.copytree(unbroken_store, lab.store)
    return lab
