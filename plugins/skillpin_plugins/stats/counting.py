"""Adds one run to the figures: its calls, checks, questions and tokens.

What is counted here is kept in summaries, so a change of the rules must raise `FORMAT` in `summary`.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import skillpin
from skillpin.journal import ended_calls
from skillpin.state import Question, StepReport
from skillpin_plugins.stats.figures import Call, Figures

Attempt = dict[str, Any]  # An entry of a step's `timeline`.
Span = tuple[float, float]  # A start and an end, in seconds since 1970.

# What differs between paths of the same step: an item's index, a generation, and the fingerprint of a call's inputs.
_VARYING_PART = re.compile(r"\[\d+\]|(?<=\.)\d+/|-[^.]*")


class Use(NamedTuple):
    """The code that ran at the step with this `path`."""

    pin: str
    digest: str
    path: str


SkillFigures = Callable[[Use], list[Figures]]


def count_run(run: skillpin.Run, run_figures: list[Figures], skill_figures: SkillFigures) -> None:
    """Add a run from `Project.scan`, whose `steps` are all its steps by path.

    Args:
        run: The run.
        run_figures: The figures to which the run as a whole is added.
        skill_figures: Returns the figures to which that use of a skill is added.
    """
    _RunCounter(run, run_figures, skill_figures).count()


class _RunCounter:
    """The state of `count_run`."""

    def __init__(self, run: skillpin.Run, run_figures: list[Figures], skill_figures: SkillFigures) -> None:
        self._run = run
        self._steps = run.steps
        self._run_figures = run_figures
        self._skill_figures = skill_figures
        self._any_was_retried = False
        self._any_fell_back = False
        self._descendants: dict[str, list[str]] = defaultdict(list)
        for path in self._steps:
            for ancestor in _ancestors(path):
                self._descendants[ancestor].append(path)

    def count(self) -> None:
        """Count the run's steps, its questions and, if it has ended, the run itself."""
        for path, step in self._steps.items():
            if "tokens" in step:
                for figures in self._figures_covering(path):
                    figures.add_tokens(step["tokens"], step.get("cost"))
            if not _is_recorded_work(step) and not _is_loop(step) and step["status"] != "skipped":
                self._count_calls(path, step)
                self._count_failed_checks(path, step)
        for question in self._run.questions:
            self._count_question(question, is_answered=False, is_refused=False)
        for answer in self._run.answers:
            if answer["at"] < self._run.started_at:  # A rerun has copied it, with the step that it reused.
                continue
            self._count_question(answer, is_answered=True, is_refused=answer["answer"] is False)
        if self._run.status in ("succeeded", "failed"):
            self._count_whole_run()

    def _count_calls(self, path: str, step: StepReport) -> None:
        descendants = self._descendants.get(path, [])
        inner_spans: list[Span] = []
        for descendant in descendants:
            if not _is_loop(self._steps[descendant]):
                inner_spans += _spans(self._steps[descendant]["timeline"])
        for attempt, call in _calls(step, inner_spans, self._hash_path_taken(descendants, prefix=path)):
            self._any_was_retried |= call.was_retried
            self._any_fell_back |= call.fell_back
            for figures in self._skill_figures(Use(attempt["uses"], attempt["digest"], path)):
                figures.add_call(call)

    def _count_failed_checks(self, path: str, step: StepReport) -> None:
        for attempt in step["timeline"]:
            if "failed_checks" in attempt:
                use = Use(attempt["uses"], attempt["digest"], path)
                for figures in (*self._run_figures, *self._skill_figures(use)):
                    figures.add_failed_checks(attempt["failed_checks"])

    def _count_question(self, question: Question, *, is_answered: bool, is_refused: bool) -> None:
        is_approval = "inputs" in question
        owners = self._run_figures
        step = self._steps.get(question["step"])
        if step:
            error = step.get("error")
            if error and error["code"] == "rejected":
                is_approval = True
            owners = self._figures_covering(question["step"])
        for figures in owners:
            figures.add_question(is_answered=is_answered, is_rejected=is_approval and is_refused)

    def _count_whole_run(self) -> None:
        call = Call(
            seconds=self._run.seconds or 0,
            error=self._run.error["code"] if self._run.error else None,
            was_retried=self._any_was_retried,
            fell_back=self._any_fell_back,
            path=self._hash_path_taken(self._steps, prefix=""),
        )
        for figures in self._run_figures:
            figures.add_call(call)

    def _figures_covering(self, path: str) -> list[Figures]:
        """Return the figures of the run, of the step's skill and of the skills above it, which cover all below them."""
        ancestors = _ancestors(path)
        if _is_recorded_work(self._steps[path]):
            # A model's turn names its skill itself. The step above it may have moved to another version since.
            ancestors = ancestors[:-1]
        covering = list(self._run_figures)
        digests: dict[str, str] = {}  # A pin's figures are the sum of its digests', so only one of those may count.
        for each in (path, *ancestors):
            step = self._steps.get(each)
            if step and digests.setdefault(step["uses"], step["digest"]) == step["digest"]:
                # A turn is a part of the step above it, and no step of a flow.
                own_path = each.rpartition(".")[0] if _is_recorded_work(step) else each
                covering += self._skill_figures(Use(step["uses"], step["digest"], own_path))
        return list(dict.fromkeys(covering))

    def _hash_path_taken(self, paths: Iterable[str], *, prefix: str) -> int:
        """Hash which steps ran, with which skills and statuses. The number of items and calls makes no difference."""
        taken = set()
        for path in paths:
            step = self._steps[path]
            if not _is_recorded_work(step):
                taken.add((*_step_of(path[len(prefix) :], step["uses"]), step["status"]))
        return _stable_hash(frozenset(taken))


@lru_cache(maxsize=256)
def _step_of(path: str, pin: str) -> tuple[str, str]:
    """Return the step that a path belongs to, and the name of its skill."""
    return _VARYING_PART.sub("", path), pin.partition("@")[0]


@lru_cache(maxsize=256)
def _stable_hash(taken: frozenset[tuple[str, str, str]]) -> int:
    """Return a hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(sorted(taken)).encode()).digest()[:7])


def _is_loop(step: StepReport) -> bool:
    return "total" in step


def _is_recorded_work(step: StepReport) -> bool:
    """Tell whether it is work that a kind has journaled, such as a model's turn, and not a call of a skill."""
    return "role" in step


def _ancestors(path: str) -> list[str]:
    """Return the paths of the steps and items above a step, the nearest last."""
    if "." not in path:
        return []
    return [path[: dot.start()] for dot in re.finditer(r"\.", path)]


def _calls(step: StepReport, inner_spans: list[Span], path_taken: int) -> Iterator[tuple[Attempt, Call]]:
    """Yield each call that a step has made to an end, with its last attempt."""
    previous_end = 0.0
    for ended in ended_calls(step):
        spans = list(_spans(ended.attempts))
        end = spans[-1][1]
        # The work that it did before a pause or a crash shows only in the steps below it.
        spans += [span for span in inner_spans if previous_end <= span[0] < end]
        previous_end = end
        call = Call(
            seconds=_busy_seconds(spans),
            error=ended.error,
            was_retried=ended.was_retried,
            fell_back=ended.fell_back,
            path=path_taken,
        )
        yield ended.attempts[-1], call


def _spans(attempts: list[Attempt]) -> Iterator[Span]:
    """Yield the span of each attempt that has ended, with the wait after it."""
    for attempt in attempts:
        if attempt["seconds"] is not None:
            started = datetime.fromisoformat(attempt["started_at"]).timestamp()
            yield started, started + attempt["seconds"] + (attempt["wait"] or 0)


def _busy_seconds(spans: Iterable[Span]) -> float:
    """Return the length of time that at least one of the spans covers."""
    total = 0.0
    covered_until = 0.0
    for started, ended in sorted(spans):
        total += max(ended - max(started, covered_until), 0)
        covered_until = max(covered_until, ended)
    return total
