"""Which cluster a command means. The records are made by Ray's own code, as far as that contacts nothing."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from ray._common.utils import get_default_ray_temp_dir
from ray.autoscaler import sdk
from ray.autoscaler._private.local.node_provider import LocalNodeProvider

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.records import Cluster, find_cluster, ray_folder
from gensweep.orchestrator.cluster.remote import head_that_has
from tests.orchestrator.lab import ROOT

LAB, AWS = Path("cluster.yaml"), Path("cluster-aws.yaml")
HEAD = "127.0.0.2"
FIELDS = {"HEAD_ADDRESS": HEAD, "WORKER_ADDRESS": "127.0.0.3", "LOGIN": "ada", "/SHARED/FOLDER": "/nowhere/sweeps"}
FIELDS |= {"BUCKET": "bucket", "IMAGE_ID": "ami-0", "WORKER_PROFILE": "workers"}


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    """A fresh checkout, on a machine where any attempt to contact something fails the test."""
    folder = tmp_path / "tmp"
    (folder / "ray").mkdir(parents=True)
    monkeypatch.setenv("RAY_TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(tmp_path)
    for file in (LAB, AWS):
        file.write_text((ROOT / file).read_text())
    for owner, name in [(socket.socket, "connect"), (socket, "getaddrinfo"), (socket, "gethostbyname")]:
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("it tried an address"))
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("it ran a program"))
    return folder


def edit(file):
    text = file.read_text()
    for placeholder, value in FIELDS.items():
        text = text.replace(placeholder, value)
    file.write_text(text)
    return yaml.safe_load(text)


def ray_up(config):
    config = sdk.bootstrap_config(config)
    provider = LocalNodeProvider(config["provider"], config["cluster_name"])
    provider.create_node({}, {"ray-node-type": "head"}, 1)
    return provider


def test_unedited_files_mean_this_machine():
    assert find_cluster() is None
    assert head_that_has("/nowhere/sweeps/demo", None) is None


@pytest.mark.parametrize("file", [LAB, AWS])
def test_naming_an_unedited_file_says_to_fill_it_in(file):
    with pytest.raises(InputError, match="fields marked CHANGE"):
        find_cluster(file=file)


@pytest.mark.parametrize("file", [LAB, AWS])
def test_an_edited_file_that_was_never_started_is_down(file):
    edit(file)
    with pytest.raises(InputError, match=f"is down.*`ray up {file}`.*--address local"):
        find_cluster()
    assert find_cluster("local") is None
    assert find_cluster(file=file).config["provider"]["store"]


def test_it_follows_ray_up_and_ray_down():
    provider = ray_up(edit(LAB))
    cluster = find_cluster()
    assert (cluster.address, cluster.config["provider"]["head_ip"]) == (None, HEAD)
    assert cluster.store_for("demo") == "/nowhere/sweeps/demo"
    provider.terminate_node(HEAD)
    with pytest.raises(InputError, match="is down"):
        find_cluster()


def test_a_cluster_is_found_from_another_folder_unless_it_is_not_gensweeps(records, monkeypatch):
    config = edit(LAB)
    monkeypatch.chdir(records)
    ray_up(config | {"cluster_name": "other", "file_mounts": {}})
    assert find_cluster() is None
    ray_up(config)
    assert find_cluster().config["cluster_name"] == "gensweep"


def test_a_clouds_record_counts_but_yields_to_a_lab_that_is_up(records, monkeypatch):
    lab, cloud = edit(LAB), edit(AWS)
    monkeypatch.chdir(records)
    provider = ray_up(lab)
    (records / "ray-config-0").write_text(json.dumps({"config": cloud}))
    assert find_cluster().config["cluster_name"] == "gensweep"
    provider.terminate_node(HEAD)
    assert find_cluster().config["cluster_name"] == "gensweep-aws"


def test_on_the_head_it_joins_the_ray_that_is_running(records):
    config = edit(LAB)
    LAB.unlink()
    (Path.home() / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    for address in (None, "auto"):
        with pytest.raises(InputError, match="is down"):
            find_cluster(address)
    (records / "ray/ray_current_cluster").write_text(f"{HEAD}:6379")
    assert find_cluster() == find_cluster("auto") == Cluster(f"{HEAD}:6379", config)


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("names", [(), ("TMPDIR",), ("TMPDIR", "RAY_TMPDIR")])
def test_rays_records_are_looked_for_where_ray_puts_them(platform, names, monkeypatch):
    for name in ("TMPDIR", "RAY_TMPDIR"):
        monkeypatch.setenv(name, f"/var/folders/{name}/") if name in names else monkeypatch.delenv(name)
    monkeypatch.setattr(sys, "platform", platform)
    assert ray_folder() == Path(get_default_ray_temp_dir())


def test_a_flag_beats_the_environment_which_beats_the_records(monkeypatch):
    ray_up(edit(LAB))
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.4:1")
    assert find_cluster().address == "127.0.0.4:1"
    assert find_cluster("127.0.0.5:1").address == "127.0.0.5:1"
    assert find_cluster("local") is None
    assert find_cluster(file=LAB).address is None
    with pytest.raises(InputError, match="give one of them"):
        find_cluster("local", LAB)


def test_another_users_records_are_not_believed(records, monkeypatch):
    ray_up(edit(LAB))
    LAB.unlink()
    (records / "ray/ray_current_cluster").write_text(f"{HEAD}:6379")
    assert find_cluster()
    monkeypatch.setattr(os, "getuid", lambda: records.stat().st_uid + 1)
    assert find_cluster() is None


def test_files_of_other_tools_and_broken_records_are_ignored(records):
    LAB.write_text("kind: Cluster\n---\nkind: Another\n")
    for name, content in enumerate(["", "[1]", '{"config"']):
        (records / f"ray-config-{name}").write_text(content)
    (records / "ray-config-link").symlink_to("gone")
    assert find_cluster() is None


def test_a_broken_cluster_file_is_an_error():
    LAB.write_text(LAB.read_text().replace("[WORKER_ADDRESS]", "[127.0.0.3"))
    with pytest.raises(InputError, match=r"Cannot read cluster\.yaml"):
        find_cluster()


def test_each_sweep_gets_a_folder_in_the_clusters_store():
    def store(folder):
        return Cluster(config={"provider": {"store": folder}}).store_for("demo")

    assert store("s3://bucket/all/?region=eu-west-1") == "s3://bucket/all/demo?region=eu-west-1"
    assert store(None) is None
    for folder in ("/SHARED/FOLDER", "s3://BUCKET/gensweep", "~/sweeps"):
        with pytest.raises(InputError, match="or give --store"):
            store(folder)


def test_only_a_store_that_is_not_here_is_looked_for_on_the_head(tmp_path):
    ray_up(edit(LAB))
    assert head_that_has("/nowhere/sweeps/demo", None).host == HEAD
    for store in (str(tmp_path), "runs/demo", "s3://bucket/demo"):
        assert head_that_has(store, None) is None
        assert head_that_has(store, LAB).host == HEAD
