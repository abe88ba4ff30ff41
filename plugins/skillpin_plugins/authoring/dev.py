"""`dev`: on each save, check, run the examples that the change touches, and run the flow again."""

import asyncio
import logging
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.arguments import current_pack
from skillpin_plugins.sdk.inputs import InputsFile, Pairs, read_inputs
from skillpin_plugins.sdk.logs import LogFormat, LogHandler
from skillpin_plugins.sdk.outcomes import format_error, format_question, format_values, format_warning
from skillpin_plugins.sdk.terminal import Terminal, display_path, get_terminal, has_errors, pluralize
from skillpin_plugins.testing.commands import run_examples

Change = dict[str, Any]


def dev(
    context: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[FLOW|PIN]", help="Run this after each save.", autocompletion=completion.targets),
    ] = None,
    pairs: Pairs = None,
    inputs: InputsFile = None,
) -> None:
    """Watch the project. On each save: check, run the examples that it touches, and run the flow again."""
    logging.getLogger("skillpin.reload").setLevel(logging.ERROR)  # This command tells of reloads itself.
    LogHandler(get_terminal(context), LogFormat.TEXT)
    session = _Session(get_terminal(context), target, pairs, inputs)
    try:
        asyncio.run(session.serve())
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    except asyncio.CancelledError:
        raise typer.Exit(143) from None


class _Session:
    def __init__(self, terminal: Terminal, target: str | None, pairs: list[str] | None, file: str | None) -> None:
        self._terminal = terminal
        self._target = target
        self._inputs = pairs, file
        self._changes: asyncio.Queue[Change] = asyncio.Queue()
        self._untested: set[Path] | None = None  # The files whose examples have yet to pass; None for all.

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        if event.type == "reload":
            self._loop.call_soon_threadsafe(self._changes.put_nowait, event.data)

    async def serve(self) -> None:
        self._loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        signal.signal(signal.SIGTERM, lambda *_: self._loop.call_soon_threadsafe(task.cancel))
        with self._terminal.open_project(watch=True, packs=current_pack(), plugins=[self]) as project:
            change: Change = {}
            while True:
                round_ = asyncio.create_task(self._round(project, change))
                round_.add_done_callback(lambda done: done.cancelled() or not done.exception() or task.cancel())
                try:
                    change = await self._changes.get()
                finally:  # A save does not wait for the run of the save before it.
                    round_.cancel()
                    with suppress(asyncio.CancelledError):
                        await round_
                while not self._changes.empty():
                    later = self._changes.get_nowait()
                    change = {**later, "files": sorted({*change["files"], *later["files"]})}

    async def _round(self, project: skillpin.Project, change: Change) -> None:
        files = {Path(file) for file in change.get("files", ())}
        self._untested = None if self._untested is None else self._untested | files
        self._heading(project, change)
        faults = project.check()
        self._terminal.forget_shown_faults()
        self._terminal.show_faults(faults)
        errors = sum(fault.severity == "error" for fault in faults)
        kept = (
            f"; the last good {', '.join(map(display_path, change['held']))} still serves" if change.get("held") else ""
        )
        warnings = f"no errors, {pluralize(len(faults), 'warning')}" if faults else "no faults"
        self._status(not errors, "check", f"{pluralize(errors, 'error')}{kept}" if errors else warnings)
        if not change.get("held") or change["packs"]:
            await self._test(project, faults)
            if self._target:
                await self._run(project, self._target, faults)

    def _heading(self, project: skillpin.Project, change: Change) -> None:
        if change:
            names = [display_path(file) for file in change["files"]]
            what = ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
            what = f"{what or 'back to the last good state'} ({change['seconds'] * 1000:.0f} ms)"
        else:
            what = f"Watching {project.root}. Ctrl-C stops."
        self._terminal.message(f"\n{time.strftime('%H:%M:%S')}  {what}", colour="cyan")
        for sign, key in (("+", "added"), ("-", "removed")):
            for pin in change.get(key, ()):
                self._terminal.message(f"{sign} {pin}")

    async def _test(self, project: skillpin.Project, known: list[skillpin.Fault]) -> None:
        pins = [
            str(skill.pin) for skill in project.skills() if skill.pack.source.origin == "working" and skill.examples
        ]
        targets: list[str | Path] = [*pins, *project.flows()]
        results = await run_examples(project, [each for each in targets if self._is_touched(project, each)])
        self._terminal.forget_shown_faults()
        self._terminal.show_faults([fault for fault in results.faults if fault not in known])
        for line in results.lines():
            self._terminal.message(line)
        self._untested = {Path(row["file"]).absolute() for row in results.rows if row["status"] != "passed"}
        if results.rows:
            self._status(not self._untested, "test", results.summary("passed"))

    def _is_touched(self, project: skillpin.Project, target: str | Path) -> bool:
        if self._untested is None or any(
            file.parent == project.root and file.stem == "skillpin" for file in self._untested
        ):
            return True
        with suppress(skillpin.CheckError):
            flow = project.flow(target, check=False)
            return flow.path in self._untested or any(_touches(skill, self._untested) for skill in flow.skills)
        return False

    async def _run(self, project: skillpin.Project, target: str, known: list[skillpin.Fault]) -> None:
        started = time.monotonic()
        try:
            flow = project.flow(target)
            run = await project.run(flow, read_inputs(flow.inputs, *self._inputs))
        except skillpin.CheckError as error:
            self._terminal.forget_shown_faults()
            self._terminal.show_faults([fault for fault in error.faults if fault not in known])
            self._status(not has_errors(error.faults), "run", f"{target} is refused")
            return
        except skillpin.RunError as error:
            run = error.run
        if run.error:
            self._terminal.message(format_error(run.error))
        for warning in run.warnings:
            self._terminal.message(format_warning(warning), colour="yellow")
        for question in run.questions:
            self._terminal.message(format_question(question))
        took = f"{(time.monotonic() - started) * 1000:,.0f} ms"
        self._status(run.status == "succeeded", "run", f"{run.flow} {run.status} in {took} ({run.id})")
        if run.outputs:
            self._terminal.result(format_values(run.outputs))

    def _status(self, is_good: bool, stage: str, text: str) -> None:
        self._terminal.message(f"{'✓' if is_good else '✗'} {stage:<6}{text}", colour="green" if is_good else "red")
        sys.stderr.flush()


def _touches(skill: skillpin.Skill, files: set[Path]) -> bool:
    """A file in another skill's folder counts only if this skill's code may import from there."""
    pack = skill.pack
    folders = {Path(each.file).parent for each in pack.skills.values()}

    def owner(name: Path) -> Path | None:
        return next((folder for folder in name.parents if folder in folders), None)

    changed = {owner(file.relative_to(pack.source.folder)) for file in files if file.is_relative_to(pack.source.folder)}
    reached = [Path(skill.file).parent, None]
    for folder in reached if changed else ():
        code = b"\n".join(
            pack.read(name) for name in pack.files if name.endswith(".py") and owner(Path(name)) == folder
        )
        imports = b" ".join(re.findall(rb"^\s*(?:from|import) .*", code, re.MULTILINE)).decode(errors="replace")
        reached += [each for each in folders if each not in reached and each.name in re.findall(r"\w+", imports)]
    return not changed.isdisjoint(reached)
