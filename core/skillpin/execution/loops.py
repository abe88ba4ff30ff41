"""Runs a step once for each item."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from skillpin import limits
from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.contract import render_inputs
from skillpin.execution.ports import Frame
from skillpin.execution.steps import ENDINGS, Steps
from skillpin.execution.task_pool import Crew
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, expressions_of, holds
from skillpin.flows.plan import PlannedStep
from skillpin.records import Json, StepError, StepRecord, without_step
from skillpin.values import brief, is_same

_MOST_WARNINGS = 100


class Loop:
    """Its record holds no outputs: those are stored once, with the items."""

    def __init__(self, steps: Steps, planned: PlannedStep, scope: Scope, path: str, frame: Frame) -> None:
        self._steps = steps
        self._planned = planned
        self._step = planned.step
        self._scope = scope
        self._frame = frame
        self._path = path
        self._items: list[Any] = []
        self._indexes: Iterator[int] = iter(())
        self._results: list[Json | None] = []
        self._errors: dict[int, Json] = {}
        self._warnings: list[tuple[int, list[Json]]] = []
        self._total = self._succeeded = self._skipped = self._paused = 0
        self._is_degraded = False

    async def run(self) -> StepRecord:
        record = self._recall(self._step.continues)
        if record.ended is not None:
            return record
        try:
            picked = self._pick()
            if self._steps.ports.is_moved:
                self._refuse_shifted(set(picked))
            if self._step.approve and picked:
                await self._steps.approve(self._planned, self._scope, record, list(self._inputs(picked)))
            self._indexes, self._total, self._results = iter(picked), len(picked), [None] * len(self._items)
            base = (record.state or {}).get("base", 0)
            record.status, record.attempts = "running", base + 1
            record.remember(total=self._total, closed=base + 1)
            record.warnings.clear()
            self._steps.ports.journal.note(record)
            below = replace(self._frame, prefix="", epoch=record.attempts, warnings=[], stop=None)
            await Crew(lambda: self._work(below), self._step.concurrency).run(self._total)
            self._judge(record)
        except ENDINGS as problem:
            await self._steps.end(record, self._frame, problem)
        else:
            await self._steps.end(record, self._frame)
        return record

    async def pass_over(self) -> StepRecord:
        record = self._recall(True)
        if record.ended is None and self._frame.stop and self._planned.call.bound.plan:
            for _, item in list(self._steps.ports.journal.recall_items(self._path)):
                await self._steps.pass_over(self._planned, item, self._frame)
        return record

    def _recall(self, keeps_failure: bool) -> StepRecord:
        record = self._steps.recall(self._planned, self._path, self._frame, keeps_failure)
        if record.status in ("succeeded", "degraded") and record.value is None:
            results = {index: item.value for index, item in self._steps.ports.journal.recall_items(self._path)}
            record.value = [results[index] for index in sorted(results) if results[index] is not None]
        return record

    def _pick(self) -> Sequence[int]:
        condition = self._step.condition
        if condition and not self._planned.picks and not holds(condition, self._scope):
            raise AbsentError
        assert self._step.for_each
        items = self._step.for_each.render(self._scope)
        if not isinstance(items, list):
            raise ExpressionError(f"`for_each` must be a list, but is {brief(items)}")
        if len(items) > limits.LOOP_ITEMS:
            message = f"the loop has {len(items):,} items, and the most is {limits.LOOP_ITEMS:,}. Pass them in batches."
            raise SkillError(message, "limit")
        self._items = items
        if condition and self._planned.picks:
            return [index for index in range(len(items)) if holds(condition, self._scope_of(index))]
        return range(len(items))

    def _refuse_shifted(self, picked: set[int]) -> None:
        """A finished item is found by its index, so an edit of the flow must have left it there."""
        given = self._planned.call.use.inputs
        roots = {name: {read.path[0] for each in expressions_of(given[name]) for read in each.reads} for name in given}
        names = [name for name in given if "item" in roots[name] and "previous" not in roots[name]]
        for index, item in self._steps.ports.journal.recall_items(self._path):
            if item.value is not None:
                now = next(self._inputs([index])) if index in picked else None
                if now is None or not all(
                    is_same(now.get(name), item.given.get(name, now.get(name))) for name in names
                ):
                    remedy = "Keep finished items where they were, and leave one out with `if`; or start a new run"
                    raise SkillError(f"item {index} is finished, and is now another or none. {remedy}", "items-changed")

    def _scope_of(self, index: int) -> Scope:
        return {**self._scope, "item": self._items[index], "index": index}

    def _inputs(self, picked: Sequence[int]) -> Iterator[Json | None]:
        """For the approval. An item whose inputs cannot be made will not run."""
        defaults = self._planned.call.bound.skill.inputs.defaults
        for index in picked:
            try:
                yield {**defaults, **render_inputs(self._planned.call, {**self._scope_of(index), "previous": None})}
            except ExpressionError:
                yield None

    async def _work(self, frame: Frame) -> None:
        for index in self._indexes:
            if self._errors and self._is_lost() and not self._step.continues:
                return
            record = await self._steps.run_step(self._planned, self._scope_of(index), f"{self._path}[{index}]", frame)
            if record.error:
                self._errors[index] = record.error
            elif record.value is not None:
                self._results[index] = record.value
                self._succeeded += 1
            elif record.status == "paused":
                self._paused += 1
            else:
                self._skipped += 1
            if record.warnings:
                self._warnings.append((index, record.warnings))
                self._is_degraded = self._is_degraded or record.status == "degraded"

    def _is_lost(self) -> bool:
        """Whether too many items have failed, even if all the others succeed."""
        counted = self._total - self._skipped
        return (counted - len(self._errors)) / counted < self._step.min_success

    def _judge(self, record: StepRecord) -> None:
        errors = sorted(self._errors.items())
        if self._paused and not (errors and self._is_lost()):
            raise Paused
        failures = [
            {"index": index, "item": self._items[index], "error": without_step(error)} for index, error in errors
        ]
        record.remember(succeeded=self._succeeded, failed=len(errors), failures=failures)
        warnings = [warning for _, each in sorted(self._warnings, key=lambda pair: pair[0]) for warning in each]
        record.warnings += warnings[:_MOST_WARNINGS]
        if len(warnings) > _MOST_WARNINGS:
            record.warn("more-warnings", f"its items have {len(warnings) - _MOST_WARNINGS:,} more warnings")
        if errors:
            index, first = errors[0]
            summary = (
                f"{len(errors):,} of {self._total - self._skipped:,} items failed; item {index}: {first['message']}"
            )
            if self._is_lost():
                raise StepError(first if self._total == 1 else {**first, "message": summary, "step": record.path})
            record.warn("items-failed", summary)
        elif self._total and self._skipped == self._total:
            raise AbsentError
        record.status = "degraded" if errors or self._is_degraded else "succeeded"
        record.value = [result for result in self._results if result is not None]
