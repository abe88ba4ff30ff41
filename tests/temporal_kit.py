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
                async with Cluster(opened, opened.settings["engine"]["temporal"]).client() as client:
                    return await call(client)

        return asyncio.run(ask())

    def histories(self):
        async def fetch(client):
            found = [each async for each in client.list_workflows(f"TaskQueue = 'q{self.queue}'")]
            return [await client.get_workflow_handle(each.id, run_id=each.run_id).fetch_history() for each in found]

        return self.ask(fetch)

    def replay(self):
        """Raises if today's workflow would not have made this queue's histories."""
        with skillpin.Project(self.root) as opened:
            replay(self.histories(), self.root / ".skillpin/values", opened.files)

    @contextmanager
    def worker(self, *plugins):
        """One in this process, with only the store to take code from."""
        with skillpin.Project(self.root, plugins=plugins) as opened, asyncio.Runner() as runner:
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


class Seen:
    """An observer that keeps its events."""

    def __init__(self):
        self.events = []

    @skillpin.hookimpl
    def skillpin_observe(self, event):
        self.events.append(event)

    def statuses(self, step, run_id="r"):
        """Those of a step or, with None, of the run."""
        own = [event for event in self.events if (event.run_id, event.step) == (run_id, step)]
        return [event.data["status"] for event in own if event.type in ("run", "step")]


def replay(histories, values, files=None):
    """Raises if today's workflow would not have made them."""

    async def replay():
        converter = DataConverter(Converter, Values(values, files))
        replayer = Replayer(workflows=[Run], data_converter=converter, debug_mode=True)
        for history in histories:
            await replayer.replay_workflow(history)

    assert histories
    asyncio.run(replay())
