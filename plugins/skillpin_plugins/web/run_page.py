"""One run as the page shows it: with one level of its steps, and one open step."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

import skillpin
from skillpin.state import StepReport
from skillpin_plugins.sdk.step_times import StepTimes
from skillpin_plugins.server.service import without_tracebacks
from skillpin_plugins.web import questions
from skillpin_plugins.web.previews import Preview, preview
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.summaries import summarize_error, summarize_run

PAGE_SIZE = 50
_MAX_LISTED = 200  # Of a run's warnings and answers, and of a step's attempts and calls.
_SUMMARY_KEYS = "status uses digest attempts started_at seconds total index role model tokens reused_from".split()
_ITEM = re.compile(r"(?P<loop>.+)\[(?P<index>[0-9]{1,9})\]")


class RunQuery(BaseModel):
    """A run, and the step that is open.

    `inside` is the nested flow to draw, or "." for the run's own. `status` and `offset` pick a loop's items.
    """

    id: str
    step: str | None = None
    inside: str | None = None
    status: str | None = None
    offset: int = Field(0, ge=0, le=10**9)


def show_run(project: skillpin.Project, cards: questions.Cards, query: RunQuery) -> Json:
    """Return the page of one run. Unless the query names a step, it opens on the one that failed or that waits."""
    return _RunPage(project, query).to_json(cards)


class _RunPage:
    """Reads from the journal only the steps that the page of a run shows."""

    def __init__(self, project: skillpin.Project, query: RunQuery) -> None:
        self._project = project
        self._query = query
        self._run = project.get_run(query.id, whole=False)
        self._graphs = project.get_graphs(query.id)
        self._times = StepTimes(self._run)

    def to_json(self, cards: questions.Cards) -> Json:
        """Return the run, the nodes of the flow that is drawn, and the open step."""
        run = self._run
        cause = self._deepest_cause()
        path = self._open_path(cause["path"] if cause else None)
        inside = self._drawn_flow(path)
        return {
            **summarize_run(run),
            "now": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "gaps": run.gaps,
            "tokens": run.tokens,
            "cost": run.cost,
            "cause": cause,
            "inputs": _preview_if_any(run.inputs),
            "outputs": _preview_if_any(run.outputs),
            "warnings": without_tracebacks(run.warnings[:_MAX_LISTED]),
            "questions": [cards.describe(run, question) for question in run.questions[: questions.PAGE_SIZE]],
            "answers": [{**questions.describe_answer(each), "id": each["id"]} for each in run.answers[-_MAX_LISTED:]],
            "inside": inside,
            "nodes": self._nodes(inside),
            "step": self._open_step(path) if path else None,
        }

    def _deepest_cause(self) -> Json | None:
        """Return the step in which the run's failure began. In a loop, that is in its first failed item."""
        path = self._run.error["step"] if self._run.error else None
        cause = None
        while path and (step := self._find_step(path, status="failed", limit=1)):
            cause = self._summarize(path, step)
            error = step["error"]
            inner = error["step"] if error else None
            if inner and len(inner) > len(path):
                path = inner
            elif step.get("items"):
                path = f"{path}[{step['items'][0]['index']}]"
            else:
                break
        return cause

    def _open_path(self, cause: str | None) -> str | None:
        """Return the path of the step to open."""
        if self._query.step:
            return self._query.step
        if self._query.inside:
            return None
        if self._run.error:
            return cause
        return self._run.questions[0]["step"] if self._run.questions else None

    def _drawn_flow(self, open_path: str | None) -> str:
        """Return the path of the nested flow to draw, or "" for the run's own.

        By default it is the nearest that holds the open step. A run of one `flow:` skill is drawn as that flow.
        """
        if self._query.inside:
            return "" if self._query.inside == "." else self._query.inside
        candidates = []
        if open_path:
            candidates = [open_path[: dot.start()] for dot in re.finditer(r"\.", open_path)]
            candidates.reverse()
        if self._run.flow in self._graphs:
            candidates += self._run.steps
        return next((path for path in candidates if self._is_flow(self._find_step(path))), "")

    def _find_step(self, path: str, *, status: str | None = None, limit: int = 0, offset: int = 0) -> StepReport | None:
        """Return a step, or None if it has not begun and so has no record."""
        try:
            return self._project.get_step(self._run.id, path, status=status, limit=limit, offset=offset)
        except skillpin.CheckError:
            return None

    def _is_flow(self, step: StepReport | None) -> bool:
        """Return whether a step runs a `flow:` skill once, and not in a loop."""
        return bool(step and step["uses"] in self._graphs and "total" not in step)

    def _is_planned(self, path: str) -> bool:
        """Return whether a step that has no record is one of the run's flow, at any depth, or an item of a loop."""
        if item := _ITEM.fullmatch(path):
            loop = self._find_step(item["loop"])
            return loop is not None and int(item["index"]) < loop.get("total", 0)
        outer, _, name = path.rpartition(".")
        if not outer:
            return name in self._graphs[""]
        step = self._find_step(outer)
        return step is not None and name.rpartition("/")[2] in self._graphs.get(step["uses"], {})

    def _nodes(self, inside: str) -> list[Json]:
        """Return the planned steps of the flow that is drawn, each with its state."""
        graph = self._graphs[""]
        steps = self._run.steps
        prefix = ""
        if inside:
            outer = self._project.get_step(self._run.id, inside, limit=0)
            graph = self._graphs.get(outer["uses"], {})
            steps = outer.get("steps", {})
            # A flow that was begun afresh has its latest steps under names such as 2/read.
            generation = max((int(name.partition("/")[0]) for name in steps if "/" in name), default=0)
            prefix = f"{generation}/" if generation else ""
        nodes = []
        for name, planned in graph.items():
            path = f"{inside}.{prefix}{name}" if inside else name
            step = steps.get(prefix + name, StepReport(status="pending"))
            if "path" in planned:  # It is a call of a Python flow.
                path = planned["path"]
                function, _, call = path.partition(".")
                step = steps.get(function, {}).get("steps", {}).get(call, StepReport(status="pending"))
            is_flow = planned["uses"] in self._graphs
            node = {**planned, **self._summarize(path, step), "name": name, "is_flow": is_flow}
            if step["status"] in ("succeeded", "degraded") and "succeeded" in step:
                node["counts"] = {"succeeded": step["succeeded"], "failed": step["failed"]}
            elif "total" in step:
                node["counts"] = self._project.get_step(self._run.id, path, limit=0)["counts"]
            nodes.append(node)
        return nodes

    def _open_step(self, path: str) -> Json:
        """Return all that the page shows of one step."""
        step = self._find_step(path, status=self._query.status, limit=PAGE_SIZE, offset=self._query.offset)
        if not step:
            return {"path": path, "status": "pending" if self._is_planned(path) else None}
        children = list(step.get("steps", {}).items())
        model_calls = [call for call in _with_descendants(step) if "tokens" in call]
        tokens = {
            "input": sum(call["tokens"]["input"] for call in model_calls),
            "output": sum(call["tokens"]["output"] for call in model_calls),
        }
        error = without_tracebacks(step["error"])
        verdicts = [verdict for verdict in self._project.verdicts(run_id=self._run.id) if verdict["step"] == path]
        below = [{**self._summarize(f"{path}.{name}", child), "name": name} for name, child in children[-_MAX_LISTED:]]
        return {
            **self._summarize(path, step),
            "inputs": _preview_if_any(step["inputs"]),
            "outputs": _preview_if_any(step["outputs"]),
            "warnings": without_tracebacks(step["warnings"][-_MAX_LISTED:]),
            "logs": without_tracebacks(step["logs"][-_MAX_LISTED:]),
            "is_flow": bool(children) and self._is_flow(step),
            "evidence": preview(error["data"]) if error and error["data"] else None,
            "timeline": [self._describe_attempt(attempt) for attempt in step["timeline"][-_MAX_LISTED:]],
            "below": below,
            "more_below": max(len(children) - _MAX_LISTED, 0),
            "items": [self._summarize(f"{path}[{item['index']}]", item) for item in step.get("items", ())],
            "counts": step.get("counts"),
            "tokens": tokens if model_calls else None,
            "cost": sum(call.get("cost") or 0 for call in model_calls) or None,
            "verdicts": [_pick(verdict, ["tag", "note", "by", "at"]) for verdict in verdicts],
        }

    def _summarize(self, path: str, step: StepReport) -> Json:
        """Return a step in short. `seconds` is the time that it has worked, and `elapsed` that with its waits."""
        shown = _pick(self._times.shown(path, step), _SUMMARY_KEYS)
        return {**shown, "path": path, "elapsed": step.get("seconds"), "error": summarize_error(step.get("error"))}

    def _describe_attempt(self, attempt: Any) -> Json:
        return {**self._times.shown("", attempt), "error": summarize_error(attempt["error"])}


def _preview_if_any(value: Any) -> Preview | None:
    return None if value is None else preview(value)


def _pick(record: Mapping[str, Any], keys: list[str]) -> Json:
    """Return those of the keys that the record has, with their values."""
    return {key: record[key] for key in keys if key in record}


def _with_descendants(step: StepReport) -> Iterator[StepReport]:
    yield step
    for child in step.get("steps", {}).values():
        yield from _with_descendants(child)
