"""The journal as the page shows it: a list of runs, and one run with one level of its steps and one step."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

import skillpin
from skillpin_plugins.server.service import RefusalError, without_tracebacks
from skillpin_plugins.web import questions
from skillpin_plugins.web.previews import preview

Json = dict[str, Any]

PAGE = 50
_MOST_LISTED = 200  # Of a run's warnings and answers, and of a step's attempts and calls.
_BRIEF = ("status", "uses", "digest", "attempts", "started_at", "seconds", "total", "index", "role", "model", "tokens")


class Filters(BaseModel):
    flow: str | None = None
    status: str | None = None
    since: str | None = None
    before: str | None = None


class Place(BaseModel):
    """`inside` is the nested flow to draw, or "." for the run's own. `status` and `offset` pick a loop's items."""

    id: str
    step: str | None = None
    inside: str | None = None
    status: str | None = None
    offset: int = Field(0, ge=0, le=10**9)


class Part(BaseModel):
    id: str
    step: str | None = None
    question: str | None = None
    part: Literal["inputs", "outputs", "error"]


def listing(project: skillpin.Project, asked: Filters) -> Json:
    found = project.runs(PAGE + 1, **asked.model_dump())
    return {"runs": [_brief_run(run) for run in found[:PAGE]], "more": len(found) > PAGE, "names": project.run_names()}


def one(project: skillpin.Project, asked: Place) -> Json:
    """Unless a step is asked for, it opens on the one that failed or that waits."""
    run, graphs = project.get_run(asked.id, whole=False), project.get_graphs(asked.id)
    troubled = (run.error or next(iter(run.questions), {})).get("step")
    path = asked.step or (None if asked.inside else troubled)
    inside = "" if asked.inside == "." else asked.inside or _flow_around(project, run, graphs, path)
    cause = _found(project, run.id, run.error["step"]) if run.error and run.error["step"] else None
    answers = [
        {**{key: each[key] for key in ("step", "question", "by", "at")}, "answer": preview(each["answer"])}
        | {"is_approval": "inputs" in each}
        for each in run.answers[-_MOST_LISTED:]
    ]
    return {
        **_brief_run(run),
        "now": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "cause": cause and _brief_step(cause),
        "inputs": preview(run.inputs),
        "outputs": None if run.outputs is None else preview(run.outputs),
        "warnings": without_tracebacks(run.warnings[:_MOST_LISTED]),
        "questions": [questions.described(run, each) for each in run.questions[: questions.PAGE]],
        "answers": answers,
        "inside": inside,
        "nodes": _nodes(project, run, graphs, inside),
        "step": path and _opened(project, run, graphs, path, asked),
    }


def data(project: skillpin.Project, asked: Part) -> Any:
    """The whole of what a preview has cut."""
    if asked.question:
        found = [each for each in project.get_run(asked.id, whole=False).questions if each["id"] == asked.question]
        if not found:
            raise RefusalError("unknown-question", "That question is no longer open.")
        return found[0].get("inputs")
    if asked.step:
        value = project.get_step(asked.id, asked.step, limit=0)[asked.part]
    else:
        value = getattr(project.get_run(asked.id, whole=False), asked.part)
    return without_tracebacks(value) if asked.part == "error" else value


def _brief_run(run: skillpin.Run) -> Json:
    caller = run.caller or {}  # The rest of it lets a remote caller back into its run.
    return {
        **{key: getattr(run, key) for key in ("id", "flow", "status", "started_at", "ended_at")},
        "via": caller.get("via"),
        "error": _brief_error(run.error),
        "waiting": len(run.questions),
        "warned": len(run.warnings),
    }


def _brief_error(error: Json | None) -> Json | None:
    return error and {
        "code": error["code"],
        "message": without_tracebacks(error["message"])[:4000],
        "step": error.get("step"),
    }


def _brief_step(step: Json) -> Json:
    return {**{key: step[key] for key in _BRIEF if key in step}, "error": _brief_error(step.get("error"))}


def _found(project: skillpin.Project, run_id: str, path: str, **page: Any) -> Json | None:
    """A step that has not begun has no record."""
    with suppress(skillpin.CheckError):
        return project.get_step(run_id, path, **{"limit": 0, **page})
    return None


def _is_flow(step: Json | None, graphs: dict[str, Json]) -> bool:
    return bool(step and step["uses"] in graphs and "total" not in step)


def _flow_around(project: skillpin.Project, run: skillpin.Run, graphs: dict[str, Json], path: str | None) -> str:
    """The nearest nested flow that holds a step. A run of one `flow:` skill is drawn as that flow."""
    above = [path[: dot.start()] for dot in re.finditer(r"\.", path)] if path else []
    sole = list(run.steps) if run.flow in graphs else []
    return next((each for each in (*reversed(above), *sole) if _is_flow(_found(project, run.id, each), graphs)), "")


def _nodes(project: skillpin.Project, run: skillpin.Run, graphs: dict[str, Json], inside: str) -> list[Json]:
    graph, steps, prefix = graphs[""], run.steps, ""
    if inside:
        outer = project.get_step(run.id, inside, limit=0)
        graph, steps = graphs.get(outer["uses"], {}), outer.get("steps", {})
        # A flow that was begun afresh has its latest steps under names such as 2/read.
        take = max((int(name.partition("/")[0]) for name in steps if "/" in name), default=0)
        prefix = f"{take}/" if take else ""
    nodes = []
    for name, planned in graph.items():
        path = f"{inside}.{prefix}{name}" if inside else name
        step = steps.get(prefix + name, {"status": "pending"})
        node = {**planned, **_brief_step(step), "name": name, "path": path, "is_flow": planned["uses"] in graphs}
        if step["status"] in ("succeeded", "degraded") and "succeeded" in step:
            node["counts"] = {"succeeded": step["succeeded"], "failed": step["failed"]}
        elif "total" in step:
            node["counts"] = project.get_step(run.id, path, limit=0)["counts"]
        nodes.append(node)
    return nodes


def _opened(project: skillpin.Project, run: skillpin.Run, graphs: dict[str, Json], path: str, asked: Place) -> Json:
    step = _found(project, run.id, path, status=asked.status, limit=PAGE, offset=asked.offset)
    if not step:
        return {"path": path, "status": "pending"}
    below = list(step.get("steps", {}).items())
    used = [each for each in (step, *_all_below(step)) if "tokens" in each]
    error = without_tracebacks(step["error"])
    return {
        **_brief_step(step),
        **{key: None if step[key] is None else preview(step[key]) for key in ("inputs", "outputs")},
        **{key: without_tracebacks(step[key][-_MOST_LISTED:]) for key in ("warnings", "logs")},
        "path": path,
        "is_flow": bool(below) and _is_flow(step, graphs),
        "evidence": preview(error["data"]) if error and error["data"] else None,
        "timeline": [{**each, "error": _brief_error(each["error"])} for each in step["timeline"][-_MOST_LISTED:]],
        "below": [{**_brief_step(each), "name": name} for name, each in below[-_MOST_LISTED:]],
        "more_below": max(len(below) - _MOST_LISTED, 0),
        "items": [_brief_step(each) for each in step.get("items", ())],
        "counts": step.get("counts"),
        "tokens": {way: sum(each["tokens"][way] for each in used) for way in ("input", "output")} if used else None,
        "cost": sum(each.get("cost") or 0 for each in used) or None,
        "verdicts": [
            {key: each[key] for key in ("tag", "note", "by", "at")}
            for each in project.verdicts(run_id=run.id)
            if each["step"] == path
        ],
    }


def _all_below(step: Json) -> list[Json]:
    return [each for inner in step.get("steps", {}).values() for each in (inner, *_all_below(inner))]
