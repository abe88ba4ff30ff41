"""Runs a step once for each item."""

from collections.abc import Iterator, Sequence
from typing import Any

from skillpin import limits
from skillpin.errors import SkillError
from skillpin.expressions.outcomes import AbsentError, ExpressionError
from skillpin.expressions.templates import Scope, holds
from skillpin.flows.plan import PlannedStep
from skillpin.runs.records import Json, StepError, StepRecord
from skillpin.runs.steps import Steps
from skillpin.runs.tasks import Crew
from skillpin.values import brief

_MOST_WARNINGS = 100


class Loop:
    def __init__(self, steps: Steps, planned: PlannedStep, scope: Scope, path: str) -> None:
        self.failures: list[Json] = []
        self._steps = steps
        self._planned = planned
        self._step = planned.step
        self._scope = scope
        self._record = steps.begin(planned, path)
        self._items: list[Any] = []
        self._indexes: Iterator[int] = iter(())
        self._results: list[Json | None] = []
        self._errors: dict[int, Json] = {}
        self._warnings: list[tuple[int, list[Json]]] = []
        self._total = self._succeeded = self._skipped = 0

    async def run(self) -> StepRecord:
        record = self._record
        try:
            picked = self._pick()
            self._indexes, self._total, self._results = iter(picked), len(picked), [None] * len(self._items)
            record.attempts, record.state = 1, {"total": self._total}
            self._steps.ports.journal.note(record)
            await Crew(self._work, self._step.concurrency).run(self._total)
            self._judge()
        except (AbsentError, ExpressionError, SkillError) as problem:
            await self._steps.end(record, problem)
        else:
            await self._steps.end(record)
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

    def _scope_of(self, index: int) -> Scope:
        return {**self._scope, "item": self._items[index], "index": index}

    async def _work(self) -> None:
        for index in self._indexes:
            if self._errors and self._is_lost() and not self._step.continues:
                return
            record = await self._steps.run_step(
                self._planned, self._scope_of(index), f"{self._record.path}[{index}]", None
            )
            if record.error:
                self._errors[index] = record.error
            elif record.value is None:
                self._skipped += 1
            else:
                self._results[index] = record.value
                self._succeeded += 1
            if record.warnings:
                self._warnings.append((index, record.warnings))

    def _is_lost(self) -> bool:
        """Whether too many items have failed, even if all the others succeed."""
        counted = self._total - self._skipped
        return (counted - len(self._errors)) / counted < self._step.min_success

    def _judge(self) -> None:
        record, errors = self._record, sorted(self._errors.items())
        record.state = {"total": self._total, "succeeded": self._succeeded, "failed": len(errors)}
        warnings = [warning for _, each in sorted(self._warnings, key=lambda pair: pair[0]) for warning in each]
        record.warnings += warnings[:_MOST_WARNINGS]
        if len(warnings) > _MOST_WARNINGS:
            record.warn("more-warnings", f"its items have {len(warnings) - _MOST_WARNINGS:,} more warnings")
        self.failures = [
            {
                "index": index,
                "item": self._items[index],
                "error": {key: error[key] for key in ("code", "message", "data")},
            }
            for index, error in errors
        ]
        if errors:
            index, first = errors[0]
            summary = (
                f"{len(errors):,} of {self._total - self._skipped:,} items failed; item {index}: {first['message']}"
            )
            if self._is_lost():
                raise StepError(first if self._total == 1 else {**first, "message": summary, "step": record.path})
            record.status = "degraded"
            record.warn("items-failed", summary)
        elif self._total and self._skipped == self._total:
            raise AbsentError
        record.value = [result for result in self._results if result is not None]
