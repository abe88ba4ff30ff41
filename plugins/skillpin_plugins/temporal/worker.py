"""Serves a task queue: conducts runs, and makes the attempts whose code it has or can get."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.worker import Worker

import skillpin
from skillpin_plugins.temporal.cluster import Cluster
from skillpin_plugins.temporal.workflow import ACTIVITY, Run

Json = dict[str, Any]

_BEAT = 1  # A cancel reaches an activity with the reply to a heartbeat.
_AT_ONCE = 100


async def work(project: skillpin.Project) -> None:
    """Until it is cancelled. Temporal is served from a thread, so that a skill which blocks this loop still beats."""
    loop, stop, ended = asyncio.get_running_loop(), Future[None](), Future[None]()

    def serve() -> None:
        try:
            ended.set_result(asyncio.run(_serve(project, loop, stop)))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=serve, name="skillpin-temporal", daemon=True).start()
    try:
        await asyncio.shield(asyncio.wrap_future(ended))
    except asyncio.CancelledError:
        stop.set_result(None)
        await asyncio.wrap_future(ended)
        raise


async def _serve(project: skillpin.Project, skills: asyncio.AbstractEventLoop, stop: Future[None]) -> None:
    cluster, own = Cluster(project.root, project.settings["engine"]["temporal"]), asyncio.get_running_loop()

    @activity.defn(name=ACTIVITY)
    async def attempt(request: Json) -> Json:
        info = activity.info()
        handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)

        async def report(message: Json) -> None:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(handle.signal("hear", message), own))

        reply = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(project.attempt(request, report), skills))
        pause = min(_BEAT, info.heartbeat_timeout.total_seconds() / 3) if info.heartbeat_timeout else _BEAT
        try:
            while not (await asyncio.wait([reply], timeout=pause))[0]:
                activity.heartbeat()
            return reply.result()
        finally:
            reply.cancel()

    async with cluster.client() as client:
        worker = Worker(
            client,
            task_queue=cluster.queue,
            workflows=[Run],
            activities=[attempt],
            max_concurrent_activities=int(cluster.settings.get("concurrency", _AT_ONCE)),
            max_heartbeat_throttle_interval=timedelta(seconds=_BEAT),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            debug_mode=True,  # Turns off the two-second limit on a turn, which planning a large flow can pass.
        )
        async with worker:
            address = cluster.settings["address"]
            logging.getLogger("skillpin.worker").info("Serving the task queue %s at %s.", cluster.queue, address)
            await asyncio.wrap_future(stop)
