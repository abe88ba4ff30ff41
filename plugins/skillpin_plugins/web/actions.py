"""What a person does from the page: start, answer, resume, cancel and give feedback."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

import skillpin
from skillpin_plugins.sdk.typed_values import convert
from skillpin_plugins.server.service import RefusalError, Service
from skillpin_plugins.web import child_process
from skillpin_plugins.web.forms import form_of, value_of
from skillpin_plugins.web.replies import refusal_of

Json = dict[str, Any]
Begun = Callable[[str], None]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^\P{Cc}*$")]

_LOG = logging.getLogger("skillpin.serve")


class Choice(BaseModel):
    name: str | None = None


class Start(BaseModel):
    name: str
    filled: Json


class Target(BaseModel):
    id: str


class Resume(Target):
    latest: bool = False


class Answer(Target):
    question: str
    filled: Any
    by: Name


class Verdict(Target):
    step: str
    tag: str
    note: str = ""
    fix: str = ""
    by: Name


class Actions:
    """Each replies as soon as its run is under way. `on_change` is called then."""

    def __init__(self, service: Service, locked: bool, on_change: Callable[[], None]) -> None:
        self._service = service
        self._project = service.project
        self._locked = locked
        self._on_change = on_change

    async def offers(self, asked: Choice) -> Json:
        offers = await self._service.tools()
        chosen = offers.get(asked.name or "")
        return {
            "offers": [
                {"name": each.name, "title": each.title, "about": each.source.description, "is_flow": not each.skill}
                for each in offers.values()
            ],
            "form": chosen and form_of(chosen.inputs),
        }

    async def start(self, asked: Start) -> Json:
        if not (offer := (await self._service.tools(asked.name)).get(asked.name)):
            raise RefusalError("unknown-tool", f'This server does not offer "{asked.name}".')
        inputs = await asyncio.to_thread(value_of, offer.inputs, asked.filled)
        return await self._begin(lambda begun: self._service.run(offer, inputs, {"via": "web"}))

    async def answer(self, asked: Answer) -> Json:
        run = await self._run(asked)
        if not (question := next((each for each in run.questions if each["id"] == asked.question), None)):
            raise RefusalError("unknown-question", "This question has been answered, or its run has ended.")
        value = await asyncio.to_thread(value_of, question["schema"], asked.filled)
        return await self._go_on(run, "answer", value=value, question=asked.question, by=f"web:{asked.by}")

    async def resume(self, asked: Resume) -> Json:
        return await self._go_on(await self._run(asked), "resume", latest=asked.latest)

    async def cancel(self, asked: Target) -> Json:
        return await self._go_on(await self._run(asked), "cancel")

    def feedback(self, asked: Verdict) -> Json:
        fix = None
        if asked.fix.strip():
            fix = convert(asked.fix, lambda value: isinstance(value, dict), "the fix", may_be_prose=True)
        self._project.feedback(asked.id, asked.step, asked.tag, fix=fix, note=asked.note, by=f"web:{asked.by}")
        return {"id": asked.id}

    async def _run(self, asked: Target) -> skillpin.Run:
        return await asyncio.to_thread(self._project.get_run, asked.id, whole=False)

    async def _go_on(self, run: skillpin.Run, method: str, **options: Any) -> Json:
        """Paths in a run's inputs count from the folder where it was started, and this process cannot go there."""
        folder = run.folder or "."  # An engine's run has none.
        is_gone = not os.path.isdir(folder)
        if is_gone and method != "cancel":
            raise RefusalError("missing-folder", f"The run was started in {run.folder}, which is gone. Restore it.")

        async def work(begun: Begun) -> skillpin.Run:
            try:
                if is_gone or os.path.samefile(folder, "."):
                    return await getattr(self._project, method)(run.id, **options)  # type: ignore[no-any-return]
                await child_process.go_on(self._project, self._locked, run, method, options, begun)
            except skillpin.CheckError as error:
                raise refusal_of(error) from None
            return run

        if method == "cancel":  # However busy the server is.
            return await self._begin(work)
        return await self._begin(lambda begun: self._service.track(work(begun)))

    async def _begin(self, work: Callable[[Begun], Awaitable[skillpin.Run]]) -> Json:
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[str] = loop.create_future()

        def begun(run_id: str) -> None:
            if not outcome.done():
                outcome.set_result(run_id)

        def hear(event: skillpin.Event) -> None:
            if event.type == "run" and event.run_id and not outcome.done():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(begun, event.run_id)

        async def drive() -> None:
            try:
                with self._project.following(hear):
                    begun((await work(begun)).id)
            except Exception as error:
                if not outcome.done():
                    outcome.set_exception(error)
                elif not isinstance(error, RefusalError):
                    _LOG.exception("A run from the web view broke off.")

        self._service.spawn(drive())
        run_id = await asyncio.shield(outcome)
        self._on_change()
        return {"id": run_id}
