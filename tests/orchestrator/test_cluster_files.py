import re
import shlex
import shutil
import subprocess
import sys
from fnmatch import fnmatch

import boto3
import pytest
import yaml
from moto import mock_aws
from ray.autoscaler._private.aws.config import DEFAULT_RAY_IAM_ROLE
from ray.autoscaler._private.util import prepare_config, validate_config

from gensweep.orchestrator.cluster import identity
from tests.orchestrator.lab import ROOT


@pytest.fixture(params=["cluster.yaml", "cluster-aws.yaml"])
def config(request):
    return prepare_config(yaml.safe_load((ROOT / request.param).read_text()))


def test_it_passes_rays_schema_and_mounts_the_whole_checkout(config):
    validate_config(config)
    mounted = {(ROOT / source).resolve() for source in config["file_mounts"].values()}
    assert all(path.exists() for path in mounted)
    assert {ROOT / name for name in ("gensweep", "analysis", "orchestrator", "worker", "pyproject.toml")} <= mounted


def test_it_installs_only_this_checkout_and_opens_nothing_to_strangers(config):
    for role in ("head", "worker"):
        assert all("setup_node.sh" in command for command in config[f"{role}_setup_commands"])
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


def test_a_worker_with_another_python_is_refused_before_anything_is_installed(tmp_path, monkeypatch):
    for folder in ("scripts", "versions"):
        (tmp_path / folder).mkdir()
    script = shutil.copy(ROOT / "scripts/setup_node.sh", tmp_path / "scripts")  # without install.sh
    shutil.copytree(ROOT / "gensweep", tmp_path / "gensweep", symlinks=True)
    (tmp_path / "versions/python.txt").write_text("3.99.0\n")
    monkeypatch.setenv("PYTHON", sys.executable)
    setup = subprocess.run(["bash", script, "worker"], capture_output=True, text=True)
    assert setup.returncode == 2
    assert "the head has 3.99.0" in setup.stderr


def mount(mounts, home):
    """As Ray's `rsync -a` copies them, with links as links."""
    for target, source in mounts.items():
        copy = home / target.removeprefix("~/")
        copy.parent.mkdir(exist_ok=True)
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, copy, symlinks=True)
        else:
            shutil.copy(ROOT / source, copy)
    return home / "gensweep"


def test_the_mounts_make_a_whole_package_on_a_node(config, tmp_path, monkeypatch):
    expected, package = identity.code_here(), mount(config["file_mounts"], tmp_path) / "gensweep"
    assert all(path.resolve().is_relative_to(tmp_path) for path in package.iterdir())
    monkeypatch.setattr(identity, "ROOT", package)
    assert identity.code_here() == expected and "worker/run.py" in expected


def test_a_cluster_file_of_the_first_release_is_told_the_line_that_it_lacks(config, tmp_path):
    old = {target: source for target, source in config["file_mounts"].items() if source != "./gensweep"}
    setup = subprocess.run(["bash", mount(old, tmp_path) / "scripts/setup_node.sh", "head"], capture_output=True)
    assert setup.returncode == 2
    assert old | yaml.safe_load(setup.stderr.split(b"`")[1]) == config["file_mounts"]


@mock_aws
def test_the_manuals_aws_commands_let_the_head_pass_on_the_workers_role():
    iam = boto3.client("iam", region_name="us-east-1")
    iam.create_role(RoleName=DEFAULT_RAY_IAM_ROLE, AssumeRolePolicyDocument="{}")  # as `ray up` does
    blocks = "".join(re.findall(r"```sh\n(aws .*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL))
    for command in re.split(r"^aws iam ", blocks, flags=re.MULTILINE)[1:]:
        action, *words = shlex.split(command)
        arguments = {flag.title().replace("-", ""): value for flag, value in zip(words[::2], words[1::2], strict=True)}
        getattr(iam, action.replace("-", "_"))(**arguments)

    worker = yaml.safe_load((ROOT / "cluster-aws.yaml").read_text())["available_node_types"]["gpu"]["node_config"]
    [role] = iam.get_instance_profile(InstanceProfileName=worker["IamInstanceProfile"]["Name"])["InstanceProfile"][
        "Roles"
    ]
    [name] = iam.list_role_policies(RoleName=DEFAULT_RAY_IAM_ROLE)["PolicyNames"]
    [allowed] = iam.get_role_policy(RoleName=DEFAULT_RAY_IAM_ROLE, PolicyName=name)["PolicyDocument"]["Statement"]
    assert (allowed["Effect"], allowed["Action"]) == ("Allow", "iam:PassRole")
    assert fnmatch(role["Arn"], allowed["Resource"])
