"""A store in a bucket, on a real S3 server on loopback."""

import shutil
import subprocess

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.orchestrator import pretend_aws
from tests.orchestrator.lab import Lab, results
from tests.orchestrator.test_time import numbers

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "pretend", "AWS_SECRET_ACCESS_KEY": "pretend"}
REGION = "us-east-1"


@pytest.fixture
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "{}:{}".format(*server.get_host_and_port())
    server.stop()


def test_a_bucket_serves_every_command_as_a_folder_does(endpoint, own_machine, tmp_path, unbroken, unbroken_store):
    keys = {name.lower(): value for name, value in CREDENTIALS.items()}
    bucket = boto3.resource("s3", REGION, endpoint_url=f"http://{endpoint}", **keys).create_bucket(Bucket="lab")
    # The two ways to name a server: in the address, and in the environment.
    plain = "s3://lab/sweeps/tiny"
    full = f"{plain}?endpoint_override={endpoint}&scheme=http&region={REGION}"
    lab = Lab(tmp_path, own_machine | CREDENTIALS)
    try:
        assert "3 of 3 runs done" in lab.run("launch", "tiny.yaml", "--store", full)
        lab.environment |= {"AWS_ENDPOINT_URL": f"http://{endpoint}", "AWS_DEFAULT_REGION": REGION}
        assert lab.status(plain) == lab.status(unbroken_store)
        lab.run("report", plain, "--out", "tables")
        assert "Copied 3 finished runs" in lab.run("fetch", plain, "copy")
    finally:
        lab.close()

    assert not (tmp_path / "runs").exists()
    for entry in bucket.objects.all():
        if not entry.key.endswith("/"):
            (tmp_path / entry.key).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.key).write_bytes(entry.get()["Body"].read())
    downloaded = tmp_path / "sweeps/tiny"
    assert results(downloaded) == unbroken
    assert not list(downloaded.glob("leases/*"))
    for file in downloaded.glob("*/*.parquet"):
        assert (tmp_path / "copy" / file.relative_to(downloaded)).read_bytes() == file.read_bytes()
    tables = [tmp_path / "tables", downloaded / "report", unbroken_store / "report"]
    assert len({(folder / "statistics.csv").read_text() for folder in tables}) == 1


def test_in_a_bucket_runs_go_on_and_are_measured_at_snapshots(endpoint, own_machine, tmp_path):
    keys = {name.lower(): value for name, value in CREDENTIALS.items()}
    boto3.resource("s3", REGION, endpoint_url=f"http://{endpoint}", **keys).create_bucket(Bucket="time")
    bucket = f"s3://time/tiny?endpoint_override={endpoint}&scheme=http&region={REGION}"
    words = ["train", "tiny.yaml", "--only", "lr=0.01", "--set", "snapshots=log", "--set", "measures=[sotl]"]
    lab = Lab(tmp_path, own_machine | CREDENTIALS)
    try:
        lab.run(*words, "--store", bucket, "--set", "max_epochs=5")
        lab.run(*words, "--store", bucket)
        assert [entry["epoch"] for entry in lab.epochs_begun()] == list(range(12))
        lab.run(*words, "--store", "disk")
        for store in (bucket, "disk"):
            lab.run("measure", store, "margin", "--at", "3,4", "--no-ray")
        assert "Taking again 2 values" in lab.run("measure", bucket, "margin", "--redo", "--no-ray")
        lab.run("fetch", bucket, "copy")
    finally:
        lab.close()
    assert numbers(tmp_path / "copy") == numbers(tmp_path / "disk") and "margin@3" in numbers(tmp_path / "copy")


@pytest.fixture
def beside_aws(lab):
    """Types a command where S3's own host names lead to a stand-in."""
    tools = all(map(shutil.which, ("unshare", "ip", "openssl")))
    if not tools or subprocess.run([*pretend_aws.NAMESPACES, "true"]).returncode:
        pytest.skip("this needs unshare, ip, openssl and the right to make namespaces")
    lab.environment |= CREDENTIALS
    return lambda *words, status=0: lab.start(*words, program=[pretend_aws.__file__]).ends(status)


def test_a_trial_waits_when_the_request_that_opens_the_store_fails(beside_aws):
    output = beside_aws("launch", "tiny.yaml", "--store", "s3://lab/tiny")
    assert output.count(pretend_aws.FAILED) == 2
    assert "3 of 3 runs done" in output


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--store", "s3://typo/tiny"], 2, "Bucket 'typo' not found"),
        (["--store", f"s3://typo/tiny?region={REGION}"], 2, "There is no bucket typo"),
        (["--store", "s4://lab/tiny"], 2, "give a path or an s3:// address"),
        (["--store", "s3://unreachable/tiny"], 1, "check the address and the network"),
        (["--data", "s3://typo/images"], 2, "Bucket 'typo' not found"),
        (["--data", "s3://unreachable/images"], 1, "check the address and the network"),
    ],
)
def test_a_mistyped_address_is_not_waited_for(beside_aws, flags, status, cause):
    error = beside_aws("launch", "tiny.yaml", "--patience", 3600, *flags, status=status)
    assert error.startswith("Error: ") and cause in error and error.count("\n") == 1
