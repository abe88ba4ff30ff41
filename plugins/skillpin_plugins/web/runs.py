"""The journal as the page shows it: a list of runs, and one run with one level of its steps and one open step."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

import skillpin
from skillpin.state import Answer, ErrorDetails, StepReport
from skillpin_plugins.server.access import is_approval
from skillpin_plugins.server.service import RefusalError, without_tracebacks
from skillpin_plugins.web import questions
from skillpin_plugins.web.previews import Preview, preview
from skillpin_plugins.web.replies import Json

PAGE_SIZE = 50
_MAX_LISTED = 200  # Of a run's warnings and answers, and of a step's attempts and calls.
_SUMMARY_KEYS = "status uses digest attempts started_at seconds total index role model tokens".split()


class RunsQuery(BaseModel):
    """The filters of the list of runs, as `Project.runs` takes them."""

    flow: str | None = None
    status: str | None = None
    since: str | None = None
    before: str | None = None


class RunQuery(BaseModel):
    """A run, and the step that is open.

    `inside` is the nested flow to draw, or "." for the run's own. `status` and `offset` pick a loop's items.
    """

    id: str
    step: str | None = None
    inside: str | None = None
    status: str | None = None
    offset: int = Field(0, ge=0, le=10**9)


class DataQuery(BaseModel):
    """A part of a run or of a step, or the inputs of an approval."""

    id: str
    step: str | None = None
    question: str | None = None
    part: Literal["inputs", "outputs", "error"]


def list_runs(project: skillpin.Project, query: RunsQuery) -> Json:
    """Return a page of runs, whether there are more, and the names by which they can be filtered."""
    runs = project.runs(PAGE_SIZE + 1, **query.model_dump())
    return {
        "runs": [_summarize_run(run) for run in runs[:PAGE_SIZE]],
        "more": len(runs) > PAGE_SIZE,
        "names": project.run_names(),
    }


def show_run(project: skillpin.Project, query: RunQuery) -> Json:
    """Return the page of one run. Unless the query names a step, it opens on the one that failed or that waits."""
    return _RunPage(project, query).to_json()


def whole_data(project: skillpin.Project, query: DataQuery) -> Any:
    """Return the whole of what a preview has cut."""
    run = project.get_run(query.id, whole=False)  # On an engine, this also brings the copy of its steps up to date.
    if query.question:
        for question in run.questions:
            if question["id"] == query.question:
                return question.get("inputs")
        raise RefusalError("unknown-question", "That question is no longer open.")
    step = project.get_step(query.id, query.step, limit=0) if query.step else None
    value = step[query.part] if step else getattr(run, query.part)
    return without_tracebacks(value) if query.part == "error" else value


class _RunPage:
    """Reads from the journal only the steps that the page of a run shows."""

    def __init__(self, project: skillpin.Project, query: RunQuery) -> None:
        self._project = project
        self._query = query
        self._run = project.get_run(query.id, whole=False)
        self._graphs = project.get_graphs(query.id)

    def to_json(self) -> Json:
        """Return the run, the nodes of the flow that is drawn, and the open step."""
        run = self._run
        path = self._open_path()
        inside = self._drawn_flow(path)
        cause = self._find_step(run.error["step"]) if run.error and run.error["step"] else None
        return {
            **_summarize_run(run),
            "now": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "cause": _summarize_step(cause) if cause else None,
            "inputs": preview(run.inputs),
            "outputs": _preview_if_any(run.outputs),
            "warnings": without_tracebacks(run.warnings[:_MAX_LISTED]),
            "questions": [questions.describe(run, question) for question in run.questions[: questions.PAGE_SIZE]],
            "answers": [_describe_answer(answer) for answer in run.answers[-_MAX_LISTED:]],
            "inside": inside,
            "nodes": self._nodes(inside),
            "step": self._open_step(path) if path else None,
        }

    def _open_path(self) -> str | None:
        """Return the path of the step to open."""
        if self._query.step:
            return self._query.step
        if self._query.inside:
            return None
        if self._run.error:
            return self._run.error.get("step")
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
            node = {**planned, **_summarize_step(step), "name": name, "path": path, "is_flow": is_flow}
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
            return {"path": path, "status": "pending"}
        children = list(step.get("steps", {}).items())
        model_calls = [call for call in _with_descendants(step) if "tokens" in call]
        tokens = {
            "input": sum(call["tokens"]["input"] for call in model_calls),
            "output": sum(call["tokens"]["output"] for call in model_calls),
        }
        error = without_tracebacks(step["error"])
        attempts = step["timeline"][-_MAX_LISTED:]
        verdicts = [verdict for verdict in self._project.verdicts(run_id=self._run.id) if verdict["step"] == path]
        return {
            **_summarize_step(step),
            "inputs": _preview_if_any(step["inputs"]),
            "outputs": _preview_if_any(step["outputs"]),
            "warnings": without_tracebacks(step["warnings"][-_MAX_LISTED:]),
            "logs": without_tracebacks(step["logs"][-_MAX_LISTED:]),
            "path": path,
            "is_flow": bool(children) and self._is_flow(step),
            "evidence": preview(error["data"]) if error and error["data"] else None,
            "timeline": [{**attempt, "error": _summarize_error(attempt["error"])} for attempt in attempts],
            "below": [{**_summarize_step(child), "name": name} for name, child in children[-_MAX_LISTED:]],
            "more_below": max(len(children) - _MAX_LISTED, 0),
            "items": [_summarize_step(item) for item in step.get("items", ())],
            "counts": step.get("counts"),
            "tokens": tokens if model_calls else None,
            "cost": sum(call.get("cost") or 0 for call in model_calls) or None,
            "verdicts": [_pick(verdict, ["tag", "note", "by", "at"]) for verdict in verdicts],
        }


def _summarize_run(run: skillpin.Run) -> Json:
    return {
        "id": run.id,
        "flow": run.flow,
        "status": run.status,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "user": (run.caller or {}).get("user"),
        "via": (run.caller or {}).get("via"),  # The rest of `caller` would let anyone into a remote caller's run.
        "error": _summarize_error(run.error),
        "waiting": len(run.questions),
        "wakes_at": run.wakes_at,
        "warned": len(run.warnings),
    }


def _summarize_error(error: ErrorDetails | None) -> Json | None:
    if not error:
        return None
    return {"code": error["code"], "message": without_tracebacks(error["message"])[:4000], "step": error.get("step")}


def _summarize_step(step: StepReport) -> Json:
    return {**_pick(step, _SUMMARY_KEYS), "error": _summarize_error(step.get("error"))}


def _describe_answer(answer: Answer) -> Json:
    return {
        **_pick(answer, ["step", "question", "by", "at", "reason"]),
        "answer": preview(answer["answer"]),
        "is_approval": is_approval(answer),
    }


def _pick(record: Mapping[str, Any], keys: list[str]) -> Json:
    """Return those of the keys that the record has, with their values."""
    return {key: record[key] for key in keys if key in record}


def _preview_if_any(value: Any) -> Preview | None:
    return None if value is None else preview(value)


def _with_descendants(step: StepReport) -> Iterator[StepReport]:
    yield step
    for child in step.get("steps", {}).values():
        yield from _with_descendants(child)
