"""A published data set is downloaded once, through the commands, and other machines take it from the store."""

import json
from pathlib import Path

import pandas as pd
import pytest

from gensweep.worker.data.stored import StoredImages
from gensweep.worker.store import Store
from tests.orchestrator.lab import results, snapshot, until
from tests.orchestrator.test_faults_of_the_store import truncate
from tests.worker.published import ARCHIVE, IMAGES, dead_address, download_site, small_cifar
from tests.worker.samples import random_images
from tests.worker.test_data_files import write

SWEEP = ["tiny.yaml", "--set", "dataset=cifar10", "--set", "max_epochs=3", "--set", "measures=[sotl]"]


def machine(lab, name, url):
    """The environment of a machine with a cache of its own, for which CIFAR-10 is at `url`."""
    return {
        "XDG_CACHE_HOME": str(lab.folder / name),
        "GENSWEEP_TEST_CIFAR": json.dumps(small_cifar()[1] | {"url": url + ARCHIVE}),
        "PYTHONPATH": f"{Path(__file__).parent / 'small_cifar'}:{lab.environment['PYTHONPATH']}",
    }


@pytest.fixture
def site(lab):
    with download_site() as site:
        lab.environment |= machine(lab, "head", site.url)
        yield site


@pytest.fixture
def nowhere():
    with dead_address() as url:
        yield url


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "launch"])
def test_one_machine_shows_its_download_and_keeps_no_copy_in_the_store(lab, site, command):
    site.breaks_after = len(small_cifar()[0]) // 2 + 1
    output = lab.run(command, *SWEEP, "--only", "lr=0.01")
    assert all(text in output for text in ("Downloading CIFAR-10", "trying again", "Downloaded", "1 of 1 run done"))
    assert site.starts == [0, site.breaks_after]
    assert set(pd.read_parquet(lab.store / "runs").fingerprint) == {IMAGES.fingerprint()}
    assert not (lab.store / "images").exists()


@pytest.mark.slow
def test_a_stores_images_serve_measure_are_mended_and_are_left_out_of_fetch(lab, site, nowhere):
    lab.run("train", *SWEEP)
    stored = StoredImages(Store(str(lab.store)), "cifar10")
    stored.write(IMAGES, IMAGES.fingerprint())
    lab.environment |= machine(lab, "offline", nowhere)
    assert "Download" not in lab.run("measure", lab.store, "margin", "--no-ray")

    truncate(lab.store / "images/cifar10.npz")
    lab.environment |= machine(lab, "online", site.url)
    assert "copy of cifar10 is damaged" in lab.run("measure", lab.store, "tse_ema", "--no-ray")
    assert stored.is_whole(IMAGES.fingerprint())

    lab.run("fetch", lab.store, "copy")
    assert not list((lab.folder / "copy").rglob("cifar10*"))
    lab.run("report", "copy", "--out", "tables")
    assert (lab.folder / "tables/runs.csv").read_text() == (lab.store / "report/runs.csv").read_text()


def test_a_download_is_not_put_into_a_store_of_other_images(lab, site, cluster):
    lab.run("train", *SWEEP, "--only", "lr=0.01", "--data", write(lab.folder / "other", random_images(9, (32, 32, 3))))
    before = snapshot(lab.store)
    cluster.add_node(num_cpus=1)
    assert "other cifar10 images" in lab.run("launch", *SWEEP, status=2)
    assert snapshot(lab.store) == before


def test_nodes_without_the_internet_train_even_if_the_stores_copy_is_damaged_midway(lab, site, nowhere, cluster):
    first = cluster.add_node(machine(lab, "first", nowhere), num_cpus=1)
    lab.hold(1)
    launch = lab.start("launch", *SWEEP)
    lab.held()
    assert "Downloading CIFAR-10" in launch.output and "Putting cifar10 into the store" in launch.output

    truncate(lab.store / "images/cifar10.npz")
    late = cluster.add_node(machine(lab, "late", nowhere), num_cpus=1)
    until(lambda: {entry["raylet"] for entry in lab.held()} == {first, late})
    lab.release()
    assert "images/cifar10.npz was damaged" in launch.ends(0)
    assert site.starts == [0]
    assert not any((lab.folder / node / "gensweep/downloads").exists() for node in ("first", "late"))

    lab.run("train", *SWEEP, "--store", "alone")
    assert results(lab.store) == results(lab.folder / "alone")
