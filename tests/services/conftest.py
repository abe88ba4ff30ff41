import json
import os
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest

from kit import ENVIRONMENT, Environment, uv, wait_for
from once import once
from s3_server import s3_server
from temporal_server import temporal_server


@pytest.fixture(scope="session")
def local_model(tmp_path_factory):
    """The `models` section for a real model on loopback: SmolLM2-135M-Instruct, whose replies are valid but often wrong.

    SKILLPIN_TEST_MODEL gives the port of one that `model/local-model` already serves.
    """
    yield from serve_model("135M", tmp_path_factory.mktemp("model") / "log")


@pytest.fixture
def larger_local_model(tmp_path):
    """As `local_model`, for SmolLM2-360M-Instruct."""
    yield from serve_model("360M", tmp_path / "model.log")


def serve_model(size, log):
    port, process = os.environ.get("SKILLPIN_TEST_MODEL"), None
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        with log.open("w") as file:
            command = [Path(__file__).parent / "model/local-model", port]
            process = subprocess.Popen(command, stdout=file, stderr=file, env={**os.environ, "SIZE": size})

    def is_ready():
        assert not process or process.poll() is None, log.read_text()
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health", verify=False).is_success
        except httpx2.TransportError:
            return False

    try:
        wait_for(is_ready, 900, pause=0.5)
        entry = (
            f"model: smollm2, base_url: 'http://127.0.0.1:{port}/v1', temperature: 0, max_tokens: 300, concurrency: 1"
        )
        yield f"models:\n  default: {{{entry}}}\n"
    finally:
        if process:
            process.terminate()
            process.wait()


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """The address of a real Temporal server."""
    with temporal_server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


class Frameworks:
    """An environment with skillpin, pydantic-ai, LangChain, the OpenAI Agents SDK and FastMCP. Their tracing is off."""

    def __init__(self, folder):
        self.python = str(folder / "venv/bin/python")
        self.variables = {**ENVIRONMENT, "LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

    def run(self, program, *arguments, cwd=None):
        """The JSON that the text of a program prints."""
        words = [self.python, "-P", "-c", program, *map(str, arguments)]
        done = subprocess.run(words, cwd=cwd, env=self.variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="session")
def frameworks(tmp_path_factory):
    """The `Frameworks`, installed once for all tests. What constraints.txt pins is borrowed from this environment."""

    def install(folder):
        pins = Path(__file__).with_name("frameworks.txt")
        uv("pip", "install", "-p", Environment(folder).python, "--no-deps", "-r", pins)

    return Frameworks(once(tmp_path_factory, "frameworks", install))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The environment variables that lead to a real S3 server."""
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables
