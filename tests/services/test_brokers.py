"""Events on a real NATS server with JetStream, and on librdkafka's mock of a Kafka broker."""

import asyncio
import json
import shutil
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import confluent_kafka
import nats
import pytest

import debian
import skillpin
from eventkit import check_a_ring_stops, check_foreign_events, emit, listening, paid, shop, statuses, worker
from kit import wait_for
from skillpin_plugins.events.dead_letters import list_dead_letters

pytestmark = pytest.mark.services

PASSWORD = "p@ss/w0rd"
SUBJECT = "skillpin.order.paid"


@pytest.fixture(scope="session")
def nats_program(tmp_path_factory):
    return debian.programs("nats-server", tmp_path_factory, "nats-server")[0]


class Nats:
    def __init__(self, program, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._command = [program, "-a", "127.0.0.1", "-p", str(self.port), "--user", "me", "--pass", PASSWORD]
        self._folder = folder

    def settings(self, password=PASSWORD, more=""):
        return f"events: {{url: 'nats://me:{quote(password, safe='')}@127.0.0.1:{self.port}', {more}}}\n"

    @contextmanager
    def running(self, *options, jetstream=True):
        log = self._folder / "nats.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*self._command, *options, *["-js", "-sd", self._folder] * jetstream], stderr=file
            )
        try:
            wait_for(lambda: "Server is ready" in log.read_text())
            yield
        finally:
            process.terminate()
            process.wait()

    def ask(self, request):
        async def asking():
            async with await nats.connect(f"127.0.0.1:{self.port}", user="me", password=PASSWORD) as connection:
                return await request(connection.jetstream())

        return asyncio.run(asking())


@pytest.fixture
def server(nats_program, tmp_path):
    return Nats(nats_program, tmp_path)


@pytest.fixture
def kafka():
    """A producer, which hosts the mock broker, and the settings that lead there."""
    producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    yield producer, f"events: {{url: 'kafka://{broker.host}:{broker.port}'}}\n"
    producer.close()


def test_a_thousand_events_give_a_thousand_runs_although_the_worker_is_killed_twice(project, server):
    shop(project, server.settings())
    names = [f"n{number}" for number in range(1000)]
    step = (
        f"{{uses: std/emit@1.0.0, for_each: {names}, with: {{type: order.paid, payload: {{name: '${{{{ item }}}}'}}}}}}"
    )
    with server.running(), skillpin.Project() as opened:
        assert project.run(project.flow(f"steps: {{tell: {step}}}", "till")).status == "succeeded"
        for enough in (200, 600):
            with worker(project) as process:
                wait_for(lambda: len(project.lines()) >= enough, 120)  # noqa: B023
                process.kill()
            assert len(statuses(opened)) < 1000
        with worker(project):
            wait_for(lambda: statuses(opened) == ["succeeded"] * 1000, 120, 0.5)

            def is_all_acknowledged():
                (consumer,) = server.ask(lambda streams: streams.consumers_info("skillpin"))
                return consumer.num_pending == consumer.num_ack_pending == 0

            wait_for(is_all_acknowledged, pause=0.5)
        assert sorted(opened.get_run(run.id).inputs["name"] for run in opened.runs(5000, flow="ship")) == sorted(names)
    assert "w0rd" not in project.read(".worker")
    assert "Traceback" not in project.read(".worker")


def test_a_ring_stops_on_nats(project, server):
    project.write("skillpin.yaml", server.settings())
    with server.running():
        check_a_ring_stops(project)


def test_events_of_other_producers_on_a_stream_that_was_there_before(project, server):
    shop(project, server.settings())
    with server.running():
        server.ask(lambda streams: streams.add_stream(name="theirs", subjects=["skillpin.>", "other"]))
        check_foreign_events(project, lambda body: server.ask(lambda streams: streams.publish(SUBJECT, body)))


def test_workers_share_the_events_of_nats(project, server):
    shop(project, server.settings(more="concurrency: 1"))
    with server.running(), listening(project) as one, listening(project) as other:
        for name in "abc":
            emit(one, "order.paid", name=name, gate="open")
        wait_for(lambda: len(one.running()) == len(other.running()) == 1)
        project.write("open", "")
        wait_for(lambda: statuses(one) == ["succeeded"] * 3)
    assert sorted(project.lines()) == list("abc")


@pytest.mark.parametrize("deleted", ["consumer", "stream"])
def test_a_worker_recovers_when_its_consumer_is_deleted_and_repeats_no_event(project, server, caplog, deleted):
    shop(project, server.settings() + "retention: 1h")
    with server.running(), listening(project) as opened:
        emit(opened, "order.paid", name="before")
        wait_for(lambda: statuses(opened) == ["succeeded"])
        opened._runner.journal.storage.delete_run(opened.runs(flow="ship")[0].id)  # As on another machine.
        (consumer,) = server.ask(lambda streams: streams.consumers_info("skillpin"))
        looks = server.ask(lambda streams: streams.account_info()).api.total  # Until the worker has looked again.
        wait_for(lambda: server.ask(lambda streams: streams.account_info()).api.total > looks + 5, pause=1)
        if deleted == "stream":
            server.ask(lambda streams: streams.delete_stream("skillpin"))
        else:
            server.ask(lambda streams: streams.delete_consumer("skillpin", consumer.name))
        emit(opened, "order.paid", name="after")
        wait_for(lambda: statuses(opened) == ["succeeded"], 60)
    assert project.lines() == ["before", "after"]
    assert "was deleted from NATS" in caplog.text or (deleted == "stream" and "cannot take events" in caplog.text)


def test_a_worker_and_emit_outlast_the_server(project, server, caplog):
    shop(project, server.settings())
    with listening(project) as opened:
        for count in (1, 2):
            wait_for(lambda: "ship cannot take events from nats://127.0.0.1" in caplog.text, pause=0.05)
            with server.running():
                emit(opened, "order.paid", name="a")
                wait_for(lambda: statuses(opened) == ["succeeded"] * count, 60)  # noqa: B023
                caplog.clear()


@pytest.mark.parametrize(
    ("password", "jetstream", "cause"),
    [("wr0ng-w0rd", True, "nats: 'Authorization Violation'"), (PASSWORD, False, "JetStream does not answer; start nats-server with -js")],
)  # fmt: skip
def test_a_server_that_refuses_fails_the_step_with_the_cause_and_no_password(project, server, caplog, password, jetstream, cause):  # fmt: skip
    project.write("skillpin.yaml", server.settings(password))
    caplog.set_level("DEBUG")
    with server.running(jetstream=jetstream):
        error = project.run(project.flow("steps: {a: {uses: std/emit@1.0.0, with: {type: a}, retry: 1}}")).error
    assert (error["code"], error["message"]) == ("not-published", f"cannot publish to nats://127.0.0.1:{server.port}: {cause}")  # fmt: skip
    assert "w0rd" not in caplog.text


def test_nats_over_tls(project, server, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=nats -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flow = project.flow("steps: {a: {uses: std/emit@1.0.0, with: {type: a}, retry: 1}}")
    project.write("skillpin.yaml", server.settings(more="tls: true"))
    with server.running():
        assert project.run(flow).error["code"] == "not-published"
    with server.running("--tls", "--tlscert", certificate, "--tlskey", key):
        assert "CERTIFICATE_VERIFY_FAILED" in project.run(flow).error["message"]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert project.run(flow).status == "succeeded"


def test_events_of_other_producers_on_kafka_are_committed(project, kafka):
    producer, settings = kafka
    shop(project, settings)

    def publish(body):
        producer.produce(SUBJECT, body, partition=0, headers={"trace": b"\xff"})
        assert producer.flush(30) == 0

    check_foreign_events(project, publish)
    shutil.rmtree(project.root / ".skillpin")  # Now only the broker knows which events have had their runs.
    publish(None)
    publish(json.dumps(paid("new")).encode())
    with listening(project) as opened:
        wait_for(lambda: "new" in project.lines(), 60)
        assert [each["body"] for each in list_dead_letters(opened)] == [""]


def test_batches_of_every_codec_are_read_from_kafka(project, kafka):
    host, settings = kafka
    shop(project, settings)
    (broker,) = host.list_topics(timeout=30).brokers.values()
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        producer = confluent_kafka.Producer(
            {"bootstrap.servers": f"{broker.host}:{broker.port}", "compression.type": codec, "log_level": 0}
        )
        producer.produce(SUBJECT, json.dumps(paid(codec, padding="x" * 5000)).encode(), partition=0)
        assert producer.flush(30) == 0
        producer.close()
    with listening(project):
        wait_for(lambda: sorted(project.lines()) == sorted(codecs), 60)


def test_a_ring_stops_on_kafka(project, kafka):
    project.write("skillpin.yaml", kafka[1])
    check_a_ring_stops(project)
