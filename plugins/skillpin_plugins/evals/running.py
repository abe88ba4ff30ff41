"""Runs each target on every case."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import skillpin
from skillpin.state import Error
from skillpin_plugins.evals.cases import Case, choices
from skillpin_plugins.evals.checking import mock_for
from skillpin_plugins.evals.judging import Judge
from skillpin_plugins.evals.results import CaseResult, Target, TargetResult, Usage, all_steps
from skillpin_plugins.sdk.examples import try_example
from skillpin_plugins.sdk.tape import chosen_model

# These say that the project lacks something. A score would measure only that.
_NOT_CONFIGURED = ("no-model", "unknown-remote", "missing-extra")


@dataclass(frozen=True)
class Options:
    """How often each case runs, how many run at once, and whether a step without a mock may write."""

    repeat: int
    concurrency: int
    allow_writes: bool


class ModelChooser:
    """A plugin for `Project(plugins=...)` that gives the prompts of `target` its model. A judge keeps its own."""

    target: Target | None = None

    @skillpin.hookimpl
    def skillpin_middleware(self, skill: skillpin.Skill) -> skillpin.Middleware | None:
        """Wrap each prompt skill. Its runs are trials, which take nothing from the cache."""
        return skillpin.skippable(self._choose) if skill.kind == "prompt" else None

    async def _choose(self, call: skillpin.SkillCall, call_next: skillpin.CallNext) -> Any:
        target = self.target
        token = chosen_model.set(target.model if target and call.attempt.run["flow"] == target.flow.name else None)
        try:
            return await call_next(call)
        finally:
            chosen_model.reset(token)


def find_targets(project: skillpin.Project, names: Sequence[str], models: Sequence[str]) -> list[Target]:
    """Return each pin or flow with each of the models. Raises `CheckError`."""
    known = [name for name in project.settings.get("models") or {} if not name.startswith("x-")]
    for model in models:
        if model not in known:
            hint = choices("The models in skillpin.yaml are", model, known)
            raise skillpin.CheckError(skillpin.Fault("no-model", f'there is no model "{model}"', hint))
    targets = []
    for name in names:
        flow = project.flow(name)
        label = flow.name if flow.skill else name
        if not models or not _has_prompt(flow):
            targets.append(Target(label, flow, None))
        elif len(models) == 1:
            targets.append(Target(label, flow, models[0]))
        else:
            targets += [Target(f"{label} on {model}", flow, model) for model in models]
    if models and not any(target.model for target in targets):
        raise skillpin.CheckError(skillpin.Fault("not-a-prompt", "no target uses a model", "Leave out --model."))
    return targets


def _has_prompt(flow: skillpin.Flow) -> bool:
    return any(skill.kind == "prompt" for skill in flow.skills)


class Evaluation:
    """Runs one target after the other, so that each has its own time. The cases of a target run side by side."""

    def __init__(
        self,
        project: skillpin.Project,
        cases: Sequence[Case],
        options: Options,
        *,
        judge: Judge | None,
        chooser: ModelChooser,
    ) -> None:
        self._project = project
        self._cases = cases
        self._options = options
        self._judge = judge
        self._chooser = chooser

    async def run(self, targets: Sequence[Target], advance: Callable[[], None]) -> list[TargetResult]:
        """Return the result of each target, and call `advance` after each run.

        Raises:
            CheckError: A model or a remote is not configured.
        """
        return [await self._run_target(target, advance) for target in targets]

    async def _run_target(self, target: Target, advance: Callable[[], None]) -> TargetResult:
        self._chooser.target = target
        result = TargetResult(target, [CaseResult(case) for case in self._cases])
        result.judge_usage = Usage() if self._judge else None
        pending = (each for _ in range(self._options.repeat) for each in result.cases)

        async def work() -> None:
            for each in pending:
                problems = await self._problems(each.case, result)
                each.failed += bool(problems)
                each.passed += not problems
                each.problems = each.problems or self._project.mask(problems)
                advance()

        started = time.monotonic()
        workers = min(self._options.concurrency, len(self._cases) * self._options.repeat)
        await asyncio.gather(*(work() for _ in range(workers)))
        result.seconds = round(time.monotonic() - started, 3)
        return result

    async def _problems(self, case: Case, result: TargetResult) -> list[str]:
        """Run a case once, and return why it fails. What it used, and its error, are added to the `result`."""
        flow = result.target.flow
        case = replace(case, mock=mock_for(flow, case))
        try:
            run, problems = await try_example(
                self._project, flow, case, folder=case.folder, allow_writes=self._options.allow_writes
            )
        except skillpin.CheckError as refusal:  # The case was written for another target.
            result.errors.append(refusal.faults[0].code)
            return [fault.message for fault in refusal.faults]
        if not run:
            return problems
        result.usage.add(run)
        errors = _errors_of(run)
        if blocked := [error["message"] for error in errors if error["code"] == "unmocked-write"]:
            result.errors.append("unmocked-write")  # Even if a fallback or an agent has covered it.
            return [min(blocked, key=len)]
        if run.error and problems:
            result.errors.append(run.error["code"])
        if self._judge and run.outputs is not None and not case.error:
            return await self._judged_problems(self._judge, case, run.outputs, result)
        return problems

    async def _judged_problems(self, judge: Judge, case: Case, outputs: Any, result: TargetResult) -> list[str]:
        try:
            run = await judge.grade(case, outputs)
        except skillpin.CheckError as refusal:
            cause = refusal.faults[0].message
        else:
            assert result.judge_usage
            result.judge_usage.add(run)
            _errors_of(run)
            if run.outputs is not None:
                is_ok = run.outputs.get("ok") is True
                return [] if is_ok else [str(run.outputs.get("message") or f"{judge.flow.name} rejects the result")]
            cause = f"[{run.error['code']}] {run.error['message']}" if run.error else "it asks a question"
        result.errors.append("check-error")
        return [f"{judge.flow.name} could not judge the result: {cause}"]


def _errors_of(run: skillpin.Run) -> list[Error]:
    """Return the errors of a run's steps, at any depth. Raises `CheckError` if one shows that a setting is missing."""
    errors = [error for step in all_steps(run.steps) if (error := step.get("error"))]
    for step in all_steps(run.steps):  # A step with a fallback has its error only in its timeline.
        errors += [attempt["error"] for attempt in step.get("timeline", ()) if attempt["error"]]
    for error in errors:
        if error["code"] in _NOT_CONFIGURED:
            message, _, hint = error["message"].partition(". ")
            raise skillpin.CheckError(skillpin.Fault(error["code"], message, hint))
    return errors


@contextmanager
def show_progress(total: int, *, enabled: bool) -> Iterator[Callable[[], None]]:
    """Draw a bar on stderr for the block, and give the function that advances it by one."""
    if not enabled:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(file=sys.stderr), transient=True) as progress:
        task = progress.add_task("eval", total=total)
        yield lambda: progress.advance(task)
