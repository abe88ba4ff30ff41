"""Files in a real S3 server, for one machine and for several."""

import os
import secrets
import socket

import pytest

import skillpin
from filekit import CHAIN, add_docs, peak_megabytes, sha, stored
from s3_server import BUCKET, client_for
from temporal_kit import OnTemporal

pytestmark = pytest.mark.services


class Prefix:
    """A new prefix of the bucket."""

    def __init__(self, variables):
        self.name = f"team {secrets.token_hex(4)}/files"
        self.settings = f"files: {{url: 's3://{BUCKET}/{self.name}/'}}\n"
        self.client = client_for(variables)

    def key(self, content):
        return f"{self.name}/v1/content/{sha(content)[:2]}/{sha(content)}"

    def keys(self, below=""):
        listed = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{self.name}/{below}")
        return sorted(entry["Key"] for entry in listed.get("Contents", ()))


@pytest.fixture
def prefix(s3, project, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    prefix = Prefix(s3)
    project.write("skillpin.yaml", prefix.settings)
    add_docs(project)
    return prefix


WAITING = CHAIN.replace("docs/read@0.1.0,", "docs/read@0.1.0, approve: Read?,")


def test_files_are_stored_there_once_and_gc_drops_them(project, prefix):
    project.write("skillpin.yaml", f"{prefix.settings}retention: 0s")
    project.run("docs/same", doc=b"hi")
    project.run("docs/same", doc=b"")
    paused = project.run(project.flow(WAITING), doc=b"hi")
    with skillpin.Project(project.root) as opened:
        assert opened.gc().data["files"] == {"dropped": 1, "kept": 2, "bytes": 4}
    assert prefix.keys("v1/content") == sorted([prefix.key(b"hi"), prefix.key(b"HI")])
    assert stored(project) == []

    assert project.do("answer", paused.id, True).outputs["loud"].read_bytes() == b"HI"
    with skillpin.Project(project.root) as opened:
        opened.gc("old.gz")
    assert prefix.keys() == []
    assert project.read(f"old.gz.files/{sha(b'HI')}") == "HI"


def test_a_missing_or_changed_object_is_a_clear_error(project, prefix):
    paused = project.run(project.flow(WAITING), doc=b"hi")
    prefix.client.put_object(Bucket=BUCKET, Key=prefix.key(b"HI"), Body=b"HO")
    error = project.do("answer", paused.id, True).error
    assert error["code"] == "changed-file"
    assert f"s3://{BUCKET}/{prefix.key(b'HI')}" in error["message"]
    prefix.client.delete_object(Bucket=BUCKET, Key=prefix.key(b"HI"))
    assert project.do("resume", paused.id).error["code"] == "missing-file"


@pytest.mark.parametrize("fault", ["key", "server"])
def test_a_store_that_cannot_be_used_refuses_the_run(project, prefix, monkeypatch, fault):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if fault == "key":
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
        else:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(skillpin.CheckError, match=f'file-store.*"doc" in s3://{BUCKET}/') as refusal:
            project.run("docs/read", doc=b"hi")
    assert "a-wrong-secret" not in str(refusal.value)
    assert project.lines() == []


def test_machines_on_temporal_share_files_and_any_of_them_can_gc(project, prefix, temporal, tmp_path):
    starter = OnTemporal(project.root, temporal)
    worker = OnTemporal(tmp_path / "worker", temporal, "concurrency: 3", queue=starter.queue)
    for machine in (starter, worker):
        machine.write("skillpin.yaml", f"{prefix.settings}retention: 0s\n")
        add_docs(machine)
    flow = starter.flow(WAITING)
    with worker.worker():
        paused = starter.run(flow, doc=b"hi")
        with skillpin.Project(worker.root) as opened:
            assert opened.gc().data["files"] == {"dropped": 0, "kept": 2, "bytes": 4}
        run = starter.do("answer", paused.id, True)
    assert run.outputs["text"] == "HI"
    assert run.outputs["loud"].read_bytes() == b"HI"
    with skillpin.Project(worker.root) as opened:
        opened.gc()
    assert prefix.keys() == []


def test_a_worker_with_another_store_says_what_is_wrong(project, temporal, tmp_path):
    starter = OnTemporal(project.root, temporal)
    worker = OnTemporal(tmp_path / "worker", temporal, queue=starter.queue)
    for machine in (starter, worker):
        add_docs(machine)
    with worker.worker():
        error = starter.run("docs/read", doc=b"hi").error
    assert error["code"] == "missing-file"
    assert "files.url" in error["message"]


@pytest.mark.parametrize("megabytes", [160, pytest.param(1024, marks=pytest.mark.long)])
def test_a_large_file_goes_there_and_back_in_little_memory(project, prefix, s3, megabytes):
    os.truncate(project.write("large", "start"), megabytes * 2**20)
    assert peak_megabytes("run", "docs/same", "-i", "doc=large", "--id", "r", env=s3) < 150
    assert peak_megabytes("runs", "r", "--out", "out", env=s3) < 150
    assert (project.root / "out/large").stat().st_size == megabytes * 2**20
    (project.root / "out/large").unlink()
