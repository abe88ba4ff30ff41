"""A real S3 server on loopback: SeaweedFS, from conda-forge."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from kit import wait_for

BUCKET = "files"
KEY, SECRET = "test-key", "test-secret-0123456789"
PORTS = [f"{part}.port{sort}" for part in ("master", "volume", "filer", "s3") for sort in ("", ".grpc")]


def client_for(variables):
    return boto3.client(
        "s3",
        endpoint_url=variables["AWS_ENDPOINT_URL"],
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        region_name="us-east-1",
        config=Config(retries={"total_max_attempts": 1}),
    )


@contextmanager
def s3_server(folder):
    """Gives the environment variables that lead to it. It has the bucket `files`."""
    program = shutil.which("weed")
    if not program:
        install = ["micromamba", "create", "-qy", "-p", folder / "weed", "-c", "conda-forge", "seaweedfs"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        program = folder / "weed/bin/weed"
    with ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS}
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (folder / "data").mkdir()
    command = [
        program,
        "server",
        "-s3",
        f"-dir={folder / 'data'}",
        f"-s3.config={folder / 's3.json'}",
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=512", "-volume.max=64", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    client = client_for(variables)

    def takes_objects():
        assert server.poll() is None, (folder / "log").read_text()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
        except (BotoCoreError, ClientError):
            return False

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            wait_for(takes_objects, 180, pause=0.3)
            yield variables
        finally:
            server.kill()
