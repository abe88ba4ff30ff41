"""A real Temporal server, and a project whose runs go to it."""

import asyncio
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import skillpin
from kit import Folder, wait_for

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
            wait_for(lambda: subprocess.run(asking, capture_output=True).returncode == 0, 120, pause=0.3)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class OnTemporal(Folder):
    """Whatever a test writes to skillpin.yaml, the engine is added to it."""

    def __init__(self, root, address, more="", queue=None):
        super().__init__(root)
        self.address, self.queue = address, queue or secrets.token_hex(8)
        self.engine = f"\nengine: {{temporal: {{address: '{address}', task_queue: 'q{self.queue}', {more}}}}}\n"
        self.write("skillpin.yaml", "")

    def write(self, name, content):
        return super().write(name, content + self.engine if name == "skillpin.yaml" else content)

    @contextmanager
    def worker(self):
        """One in this process, with only the store to take code from."""
        from skillpin_plugins.temporal.worker import work

        with skillpin.Project(self.root) as opened, asyncio.Runner() as runner:
            loop = runner.get_loop()
            task = loop.create_task(work(opened))

            def serve():
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)

            thread = threading.Thread(target=serve, daemon=True)
            thread.start()
            try:
                yield
            finally:
                loop.call_soon_threadsafe(task.cancel)
                thread.join(60)
