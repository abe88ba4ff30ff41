"""A session of `dev`: on each save it checks, runs the examples that the save affects, and runs the flow again."""

import asyncio
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import skillpin
from skillpin_plugins.authoring.affected import is_affected
from skillpin_plugins.sdk.arguments import current_pack, packs_named_by
from skillpin_plugins.sdk.examples import run_examples
from skillpin_plugins.sdk.inputs import read_inputs
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_values, format_warning
from skillpin_plugins.sdk.recordings import Recorder
from skillpin_plugins.sdk.terminal import Terminal, display_path, has_errors, pluralize

_MAX_NAMED_FILES = 2


@dataclass(frozen=True)
class _Reload:
    """What a reload reports.

    Attributes:
        files: The files that changed.
        held: What is broken now, and so still runs as it last worked.
        has_new_packs: Whether any pack was reloaded.
        added: The pins that are new.
        removed: The pins that are gone.
        seconds: How long it took.
    """

    files: list[str]
    held: list[str]
    has_new_packs: bool
    added: list[str]
    removed: list[str]
    seconds: float

    @classmethod
    def from_event(cls, data: Mapping[str, Any]) -> Self:
        """Read the data of a `reload` event."""
        return cls(
            files=data["files"],
            held=data["held"],
            has_new_packs=bool(data["packs"]),
            added=data["added"],
            removed=data["removed"],
            seconds=data["seconds"],
        )


class DevSession:
    """Watches a project, and does one round of checking, testing and running at the start and after each save."""

    def __init__(
        self, terminal: Terminal, *, target: str | None, pairs: list[str] | None, inputs_file: str | None
    ) -> None:
        self._terminal = terminal
        self._target = target
        self._pairs = pairs
        self._inputs_file = inputs_file
        self._recorder = Recorder()
        self._reloads: asyncio.Queue[_Reload] = asyncio.Queue()
        self._untested: set[Path] | None = None  # The files whose examples have yet to pass. None stands for all.

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        """Pass a reload from the observer's thread to the event loop."""
        if event.type == "reload":
            self._loop.call_soon_threadsafe(self._reloads.put_nowait, _Reload.from_event(event.data))

    async def watch(self) -> None:
        """Do rounds until this task is cancelled, which SIGTERM does too."""
        self._loop = asyncio.get_running_loop()
        watching = asyncio.current_task()
        assert watching
        signal.signal(signal.SIGTERM, lambda *_: self._loop.call_soon_threadsafe(watching.cancel))

        def stop_if_failed(finished: asyncio.Task[None]) -> None:
            if not finished.cancelled() and finished.exception():
                watching.cancel()  # Awaiting the round below then raises its exception.

        packs = [*current_pack(), *packs_named_by(self._target)]
        with self._terminal.open_project(watch=True, packs=packs, plugins=[self, self._recorder]) as project:
            reload = None
            while True:
                current_round = asyncio.create_task(self._round(project, reload))
                current_round.add_done_callback(stop_if_failed)
                try:
                    reload = await self._reloads.get()
                finally:  # A save does not wait for the round of the save before it.
                    current_round.cancel()
                    with suppress(asyncio.CancelledError):
                        await current_round
                while not self._reloads.empty():
                    later = self._reloads.get_nowait()
                    reload = replace(later, files=sorted({*reload.files, *later.files}))

    async def _round(self, project: skillpin.Project, reload: _Reload | None) -> None:
        """Check, test and run. The first round has no `reload`."""
        if reload:
            self._show_reload(reload)
            if self._untested is not None:
                self._untested |= {Path(file) for file in reload.files}
        else:
            self._show_heading(f"Watching {project.root}. Ctrl-C stops.")
        faults = self._check(project, held=reload.held if reload else [])
        if reload and reload.held and not reload.has_new_packs:
            return  # Only the old code would run.
        await self._test(project, shown=faults)
        if self._target:
            await self._run(project, self._target, shown=faults)

    def _check(self, project: skillpin.Project, *, held: list[str]) -> list[skillpin.Fault]:
        faults = project.check()
        self._show_faults(faults, shown=[])
        errors = sum(fault.severity == "error" for fault in faults)
        if errors and held:
            summary = f"{pluralize(errors, 'error')}; the last good {', '.join(map(display_path, held))} still serves"
        elif errors:
            summary = pluralize(errors, "error")
        elif faults:
            summary = f"no errors, {pluralize(len(faults), 'warning')}"
        else:
            summary = "no faults"
        self._show_status("check", summary, ok=not errors)
        return faults

    async def _test(self, project: skillpin.Project, *, shown: list[skillpin.Fault]) -> None:
        working = [skill for skill in project.skills() if skill.pack.source.origin == "working"]
        targets: list[str | Path] = [str(skill.pin) for skill in working if skill.examples]
        targets += project.flows()
        if self._untested is not None:
            targets = [target for target in targets if is_affected(project, target, self._untested)]
        results = await run_examples(project, targets, self._recorder)
        self._show_faults(results.faults, shown=shown)
        for failure in results.describe_failures():
            self._terminal.message(failure)
        self._untested = {Path(case["file"]).absolute() for case in results.cases if case["status"] != "passed"}
        if results.cases:
            self._show_status("test", results.summary(always=["passed"]), ok=not self._untested)

    async def _run(self, project: skillpin.Project, target: str, *, shown: list[skillpin.Fault]) -> None:
        started = time.monotonic()
        try:
            flow = project.flow(target)
            run = await project.run(flow, read_inputs(project, flow.inputs, self._pairs, self._inputs_file))
        except skillpin.CheckError as error:
            self._show_faults(error.faults, shown=shown)
            self._show_status("run", f"{target} is refused", ok=not has_errors(error.faults))
            return
        except skillpin.RunError as error:
            run = error.run
        if run.error:
            self._terminal.message(format_error(run.error, run))
        for warning in run.warnings:
            self._terminal.message(format_warning(warning, run), colour="yellow")
        for question in run.questions:
            self._terminal.message(format_question(question, run))
        milliseconds = (time.monotonic() - started) * 1000
        summary = f"{run.flow} {run.status} in {milliseconds:,.0f} ms ({run.id})"
        self._show_status("run", summary, ok=run.status == "succeeded")
        if run.outputs:
            self._terminal.result(format_values(run.outputs))

    def _show_reload(self, reload: _Reload) -> None:
        files = ", ".join(display_path(file) for file in reload.files[:_MAX_NAMED_FILES])
        if len(reload.files) > _MAX_NAMED_FILES:
            files += f" and {len(reload.files) - _MAX_NAMED_FILES} more"
        self._show_heading(f"{files or 'back to the last good state'} ({reload.seconds * 1000:.0f} ms)")
        for pin in reload.added:
            self._terminal.message(f"+ {pin}")
        for pin in reload.removed:
            self._terminal.message(f"- {pin}")

    def _show_heading(self, text: str) -> None:
        self._terminal.message(f"\n{time.strftime('%H:%M:%S')}  {text}", colour="cyan")

    def _show_faults(self, faults: list[skillpin.Fault], *, shown: list[skillpin.Fault]) -> None:
        """Show the faults but for those in `shown`, even if an earlier round has shown them."""
        self._terminal.forget_shown_faults()
        self._terminal.show_faults(fault for fault in faults if fault not in shown)

    def _show_status(self, stage: str, text: str, *, ok: bool) -> None:
        if ok:
            self._terminal.message(f"✓ {stage:<6}{text}", colour="green")
        else:
            self._terminal.message(f"✗ {stage:<6}{text}", colour="red")
        sys.stderr.flush()
