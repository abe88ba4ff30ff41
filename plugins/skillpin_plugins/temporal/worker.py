"""Serves a task queue: drives runs, and makes the attempts whose code it has or can get."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.worker import Worker

import skillpin
from skillpin_plugins.temporal.cluster import SIGNAL, Cluster
from skillpin_plugins.temporal.workflow import ACTIVITY, Run

Json = dict[str, Any]

_HEARTBEAT_INTERVAL = 1  # Seconds. A cancel reaches an activity with the reply to a heartbeat.
_DEFAULT_CONCURRENCY = 100

_Result = TypeVar("_Result")


async def work(project: skillpin.Project) -> None:
    """Serve the project's task queue until this is cancelled.

    Skills run on this event loop. Temporal is served from a thread, so heartbeats go out even if a skill blocks.
    """
    skill_loop = asyncio.get_running_loop()
    stop = Future[None]()
    ended = Future[None]()

    def serve() -> None:
        try:
            asyncio.run(_serve(project, skill_loop, stop))
            ended.set_result(None)
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=serve, name="skillpin-temporal", daemon=True).start()
    try:
        await asyncio.shield(asyncio.wrap_future(ended))
    except asyncio.CancelledError:
        stop.set_result(None)
        await asyncio.wrap_future(ended)
        raise


async def _serve(project: skillpin.Project, skill_loop: asyncio.AbstractEventLoop, stop: Future[None]) -> None:
    cluster = Cluster(project.root, project.settings["engine"]["temporal"])

    @activity.defn(name=ACTIVITY)
    async def attempt(request: Json) -> Json:
        return await _attempt(project, skill_loop, request)

    async with cluster.client() as client:
        worker = Worker(
            client,
            task_queue=cluster.queue,
            workflows=[Run],
            activities=[attempt],
            max_concurrent_activities=int(cluster.settings.get("concurrency", _DEFAULT_CONCURRENCY)),
            max_heartbeat_throttle_interval=timedelta(seconds=_HEARTBEAT_INTERVAL),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            debug_mode=True,  # Turns off the two-second limit on a turn, which planning a large flow can pass.
        )
        async with worker:
            address = cluster.settings["address"]
            logging.getLogger("skillpin.worker").info("Serving the task queue %s at %s.", cluster.queue, address)
            await asyncio.wrap_future(stop)


async def _attempt(project: skillpin.Project, skill_loop: asyncio.AbstractEventLoop, request: Json) -> Json:
    """Have the project make an attempt on the skills' event loop, and send heartbeats until it has a reply."""
    temporal_loop = asyncio.get_running_loop()
    info = activity.info()
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)

    async def report(message: Json) -> None:
        await _run_on(temporal_loop, handle.signal(SIGNAL, message))

    interval: float = _HEARTBEAT_INTERVAL
    if info.heartbeat_timeout:
        interval = min(interval, info.heartbeat_timeout.total_seconds() / 3)
    reply = _run_on(skill_loop, project.attempt(request, report))
    try:
        while True:
            await asyncio.wait([reply], timeout=interval)
            if reply.done():
                return reply.result()
            activity.heartbeat()
    finally:
        reply.cancel()


def _run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, _Result]) -> asyncio.Future[_Result]:
    """Start a coroutine on another thread's event loop, and return a future of this one."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))
