"""A store in a bucket, on a real S3 server on loopback."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.orchestrator.lab import Lab, results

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
