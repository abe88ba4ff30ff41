"""A real Temporal server on loopback, for tests and benchmarks."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

# The server's defaults make each activity wait for a timer.
QUICK = ['history.timerProcessorMaxTimeShift="10ms"', "history.transferProcessorMaxPollRPS=1000"]


@contextmanager
def temporal_server(folder):
    program = shutil.which("temporal")
    if not program:
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", folder / "cli", "-c", "conda-forge", "temporalio-cli"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        program = folder / "cli/bin/temporal"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [
        program,
        "server",
        "start-dev",
        "--headless",
        "--ip",
        "127.0.0.1",
        "--port",
        port,
        *(f"--dynamic-config-value={each}" for each in QUICK),
    ]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            asking = [program, "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
            until = time.monotonic() + 120
            while subprocess.run(asking, capture_output=True).returncode:
                assert time.monotonic() < until, (folder / "log").read_text()
                time.sleep(0.3)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
