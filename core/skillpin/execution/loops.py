"""Runs a step with `for_each` once for each item."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from skillpin import limits
from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.approvals import approve_step
from skillpin.execution.contract import render_inputs
from skillpin.execution.ports import Frame
from skillpin.execution.steps import STEP_ENDINGS, StepRunner
from skillpin.execution.task_pool import WorkerPool
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, holds, names_read
from skillpin.flows.plan import PlannedStep
from skillpin.records import Json, StepError, StepRecord, without_step
from skillpin.state import Error, ItemFailure, RunWarning
from skillpin.values import brief, is_same

_MAX_WARNINGS = 100


class Loop:
    """Runs the items of one step. The loop's own record stores no outputs: each item's record has its own."""

    def __init__(self, steps: StepRunner, planned: PlannedStep, scope: Scope, path: str, frame: Frame) -> None:
        self._steps = steps
        self._planned = planned
        self._step = planned.step
        self._scope = scope
        self._frame = frame
        self._path = path
        self._items: list[Any] = []
        self._indexes_left: Iterator[int] = iter(())
        self._results: list[Json | None] = []
        self._errors: dict[int, Error] = {}
        self._warnings: dict[int, list[RunWarning]] = {}
        self._total = self._succeeded = self._skipped = self._paused = 0
        self._is_degraded = False
        self._reused: dict[int, str] = {}  # By index, the run that made the result of each item that did not run.

    async def run(self) -> StepRecord:
        """Recall or run the loop, and return its record once that is durable."""
        record = self._recall(keep_failure=self._step.continues_on_failure)
        if record.ended is not None:
            return record
        try:
            indexes = self._select_items()
            if self._steps.ports.is_moved:
                self._refuse_shifted_items(set(indexes))
            is_reused = self._steps.ports.offer is not None and self._match_earlier_items(record, indexes)
            if self._step.approve and indexes and not is_reused:
                inputs = [self._inputs_of(index) for index in indexes]
                await approve_step(self._steps.ports, self._planned, self._scope, record, inputs)
            self._start(record, indexes)
            below = replace(self._frame, prefix="", parent_attempt=record.attempts, warnings=[], stop=None)
            if self._steps.ports.replay:
                await self._run_regardless(self._steps.ports.replay.items_begun(self._path), below)
            await WorkerPool(lambda: self._work(self._indexes_left, below), self._step.concurrency).run(self._total)
            self._conclude(record)
        except STEP_ENDINGS as problem:
            await self._steps.end(record, self._frame, problem)
        else:
            await self._steps.end(record, self._frame)
        return record

    async def pass_over(self) -> StepRecord:
        """Leave out a loop that may not start. Items that are flows, stopped half way, run their `always` steps."""
        record = self._recall(keep_failure=True)
        if record.ended is None and self._frame.stop and self._planned.call.bound.plan:
            for _, item in list(self._steps.ports.recorder.recall_items(self._path)):
                await self._steps.pass_over(self._planned, item, self._frame)
        return record

    def _recall(self, *, keep_failure: bool) -> StepRecord:
        """Return the loop's record. If it has finished, collect its outputs from its items."""
        record = self._steps.open_record(self._planned, self._path, self._frame, keep_failure=keep_failure)
        if record.status in ("succeeded", "degraded") and record.value is None:
            results = {index: item.value for index, item in self._steps.ports.recorder.recall_items(self._path)}
            record.value = [results[index] for index in sorted(results) if results[index] is not None]
        return record

    def _select_items(self) -> Sequence[int]:
        """Evaluate `for_each` and `if`, and return the indexes of the items to run."""
        condition = self._step.condition
        if condition and not self._planned.filters_items and not holds(condition, self._scope):
            raise AbsentError
        assert self._step.for_each
        items = self._step.for_each.render(self._scope)
        if not isinstance(items, list):
            raise ExpressionError(f"`for_each` must be a list, but is {brief(items)}")
        if len(items) > limits.LOOP_ITEMS:
            message = f"the loop has {len(items):,} items, and the most is {limits.LOOP_ITEMS:,}. Pass them in batches."
            raise SkillError(message, "limit")

        self._items = items
        if condition and self._planned.filters_items:
            return [index for index in range(len(items)) if holds(condition, self._scope_of(index))]
        return range(len(items))

    def _refuse_shifted_items(self, selected: set[int]) -> None:
        """Fail if an edit of the flow has moved a finished item. The journal finds an item by its index alone."""
        names_by_input = {name: names_read(template) for name, template in self._planned.call.use.inputs.items()}
        item_inputs = [name for name, names in names_by_input.items() if "item" in names and "previous" not in names]

        def is_in_place(index: int, recorded: Json) -> bool:
            now = self._inputs_of(index) if index in selected else None
            if now is None:
                return False
            return all(is_same(now.get(name), recorded[name]) for name in item_inputs if name in recorded)

        for index, item in self._steps.ports.recorder.recall_items(self._path):
            if item.value is not None and not is_in_place(index, item.given):
                remedy = "Keep finished items where they were, and leave one out with `if`; or start a new run"
                raise SkillError(f"item {index} is finished, and is now another or none. {remedy}", "items-changed")

    def _match_earlier_items(self, record: StepRecord, indexes: Sequence[int]) -> bool:
        """In a rerun, pair the items with the earlier ones. Return whether all will be reused, with their approval."""
        offer = self._steps.ports.offer
        assert offer
        inputs = {index: self._inputs_of(index) for index in indexes}
        offer.match_items(self._path, inputs)
        if not all(offer.is_certain(f"{self._path}[{index}]", record.uses, inputs[index]) for index in indexes):
            return False
        record.set_state(copy_of=offer.earlier_path(self._path))
        return True

    def _scope_of(self, index: int) -> Scope:
        return {**self._scope, "item": self._items[index], "index": index}

    def _inputs_of(self, index: int) -> Json | None:
        """Return the inputs of an item's first round, or None if they cannot be made. Such an item will not run."""
        call = self._planned.call
        try:
            rendered = render_inputs(call, {**self._scope_of(index), "previous": None})
        except ExpressionError:
            return None
        return {**call.bound.skill.inputs.defaults, **rendered}

    def _start(self, record: StepRecord, indexes: Sequence[int]) -> None:
        self._indexes_left = iter(indexes)
        self._total = len(indexes)
        self._results = [None] * len(self._items)
        record.status = "running"
        record.attempts = record.state_or_empty.get("base", 0) + 1
        record.set_state(total=self._total, closed=record.attempts)
        record.warnings.clear()
        self._steps.ports.recorder.note(record)

    async def _run_regardless(self, count: int, frame: Frame) -> None:
        """Run the next so many items, however many of them fail."""
        indexes = islice(self._indexes_left, count)
        await WorkerPool(lambda: self._work(indexes, frame, may_stop=False), self._step.concurrency).run(count)

    async def _work(self, indexes: Iterator[int], frame: Frame, *, may_stop: bool = True) -> None:
        """Run items until none is left. All workers take them from one iterator."""
        for index in indexes:
            if self._has_too_many_failures() and may_stop and not self._step.continues_on_failure:
                return
            record = await self._steps.run_step(self._planned, self._scope_of(index), f"{self._path}[{index}]", frame)
            if record.error:
                self._errors[index] = record.error
            elif record.value is not None:
                self._results[index] = record.value
                self._succeeded += 1
                if record.state and "reused_from" in record.state:
                    self._reused[index] = record.state["reused_from"]
            elif record.status == "paused":
                self._paused += 1
            else:
                self._skipped += 1
            if record.warnings:
                self._warnings[index] = record.warnings
                self._is_degraded |= record.status == "degraded"

    def _has_too_many_failures(self) -> bool:
        """Return whether `min_success` is out of reach, even if all the other items succeed."""
        if not self._errors:
            return False
        counted = self._total - self._skipped
        return (counted - len(self._errors)) / counted < self._step.min_success

    def _conclude(self, record: StepRecord) -> None:
        """Set the loop's outputs and status from those of its items, or raise what ends it without outputs."""
        if self._paused and not self._has_too_many_failures():
            raise Paused
        failures: list[ItemFailure] = [
            {"index": index, "item": self._items[index], "error": without_step(self._errors[index])}
            for index in sorted(self._errors)
        ]
        record.set_state(succeeded=self._succeeded, failed=len(failures), failures=failures)
        self._collect_warnings(record)
        if failures:
            self._report_failures(record)
        elif self._total and self._skipped == self._total:
            raise AbsentError
        record.status = "degraded" if failures or self._is_degraded else "succeeded"
        if self._reused and len(self._reused) == self._total - self._skipped:
            record.set_state(reused_from=self._reused[min(self._reused)])
        record.value = [result for result in self._results if result is not None]

    def _collect_warnings(self, record: StepRecord) -> None:
        warnings = [warning for index in sorted(self._warnings) for warning in self._warnings[index]]
        record.warnings += warnings[:_MAX_WARNINGS]
        if len(warnings) > _MAX_WARNINGS:
            record.warn("more-warnings", f"its items have {len(warnings) - _MAX_WARNINGS:,} more warnings")

    def _report_failures(self, record: StepRecord) -> None:
        """Warn of the failed items, or fail the loop if they are too many."""
        index = min(self._errors)
        first = self._errors[index]
        counted = self._total - self._skipped
        summary = f"{len(self._errors):,} of {counted:,} items failed; item {index}: {first['message']}"
        if not self._has_too_many_failures():
            record.warn("items-failed", summary)
        elif self._total == 1:
            raise StepError(first)
        else:
            raise StepError({**first, "message": summary, "step": record.path})
