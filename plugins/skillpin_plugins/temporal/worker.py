"""Serves a task queue: drives runs, and makes the attempts whose code it has or can get."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from datetime import timedelta

from temporalio.worker import Worker

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.temporal import workflow
from skillpin_plugins.temporal.attempts import HEARTBEAT_INTERVAL, Attempts
from skillpin_plugins.temporal.cluster import Cluster

_DEFAULT_CONCURRENCY = 100
_CACHED_WORKFLOWS = 1000  # Another is replayed when it is next needed.


async def work(project: skillpin.Project, drain: Drain | None = None) -> None:
    """Serve the project's task queue until this is cancelled, or a drain has let the attempts under way finish.

    Skills run on this event loop. Temporal is served from a thread, so heartbeats go out even if a skill blocks.
    """
    drain = drain or Drain()
    skill_loop = asyncio.get_running_loop()
    observe = project.driver_observer()
    stop = Future[None]()
    stop.set_running_or_notify_cancel()  # So that a waiter which is cancelled does not cancel it.
    ended = Future[None]()

    def serve() -> None:
        try:
            workflow.OBSERVE.set(observe)
            asyncio.run(_serve(project, skill_loop, drain, stop))
            ended.set_result(None)
        except BaseException as error:
            ended.set_exception(error)

    with drain.hold():
        threading.Thread(target=serve, name="skillpin-temporal", daemon=True).start()
        try:
            await asyncio.shield(asyncio.wrap_future(ended))
        except asyncio.CancelledError:
            stop.set_result(None)
            await asyncio.wrap_future(ended)
            raise


async def _serve(
    project: skillpin.Project, skill_loop: asyncio.AbstractEventLoop, drain: Drain, stop: Future[None]
) -> None:
    cluster = Cluster(project, project.settings["engine"]["temporal"])
    concurrency = int(cluster.settings.get("concurrency", _DEFAULT_CONCURRENCY))
    async with cluster.client() as client:
        attempts = Attempts(project, client, skill_loop, concurrency)
        worker = Worker(
            client,
            task_queue=cluster.queue,
            workflows=[workflow.Run],
            activities=[attempts.attempt],
            max_concurrent_activities=concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_INTERVAL),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            max_cached_workflows=_CACHED_WORKFLOWS,
            graceful_shutdown_timeout=timedelta(seconds=drain.seconds),
            debug_mode=True,  # Turns off the two-second limit on a turn, which planning a large flow can pass.
        )
        stopped = asyncio.wrap_future(stop)
        stopped.add_done_callback(lambda _: attempts.cancel())
        async with worker:
            address = cluster.settings["address"]
            logging.getLogger("skillpin.worker").info("Serving the task queue %s at %s.", cluster.queue, address)
            await asyncio.wait([stopped, asyncio.create_task(drain.begun())], return_when=asyncio.FIRST_COMPLETED)
        await attempts.finished()
