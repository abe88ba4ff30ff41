"""A project whose runs go to Temporal."""

import asyncio
import secrets
import sys
import threading
from contextlib import contextmanager, suppress

from temporalio.converter import DataConverter
from temporalio.worker import Replayer

import skillpin
from kit import Folder
from skillpin_plugins.sdk.foreground import DaemonExecutor
from skillpin_plugins.temporal.cluster import Cluster
from skillpin_plugins.temporal.values import Converter, Values
from skillpin_plugins.temporal.worker import work
from skillpin_plugins.temporal.workflow import Run


class OnTemporal(Folder):
    """Whatever a test writes to skillpin.yaml, the engine is added to it."""

    def __init__(self, root, address, more="", queue=None, python=sys.executable):
        super().__init__(root, python)
        self.address, self.queue = address, queue or secrets.token_hex(8)
        self.engine = f"\nengine: {{temporal: {{address: '{address}', task_queue: 'q{self.queue}', {more}}}}}\n"
        self.write("skillpin.yaml", "")

    def write(self, name, content):
        return super().write(name, content + self.engine if name == "skillpin.yaml" else content)

    def ask(self, call):
        """Await `call(client)`, with Temporal's own client."""

        async def ask():
            with skillpin.Project(self.root) as opened:
                async with Cluster(self.root, opened.settings["engine"]["temporal"]).client() as client:
                    return await call(client)

        return asyncio.run(ask())

    def histories(self):
        async def fetch(client):
            found = [each async for each in client.list_workflows(f"TaskQueue = 'q{self.queue}'")]
            return [await client.get_workflow_handle(each.id, run_id=each.run_id).fetch_history() for each in found]

        return self.ask(fetch)

    @contextmanager
    def worker(self):
        """One in this process, with only the store to take code from."""
        with skillpin.Project(self.root) as opened, asyncio.Runner() as runner:
            loop = runner.get_loop()
            loop.set_default_executor(DaemonExecutor())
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


def replay(histories, values):
    """Raises if today's workflow would not have made them."""

    async def replay():
        replayer = Replayer(workflows=[Run], data_converter=DataConverter(Converter, Values(values)), debug_mode=True)
        for history in histories:
            await replayer.replay_workflow(history)

    assert histories
    asyncio.run(replay())
