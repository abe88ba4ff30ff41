"""A run's results, errors, warnings and questions, as people read them."""

import json
import shlex
from typing import Any

import skillpin

Json = dict[str, Any]

_LONG = 80


def format_values(values: Json) -> str:
    """One text is printed as it is. Otherwise each value has its name, and texts of several lines come last."""
    first = next(iter(values.values()))
    if len(values) == 1 and isinstance(first, str):
        return first.removesuffix("\n")
    texts = {name: value for name, value in values.items() if isinstance(value, str) and "\n" in value}
    lines = [
        f"{name}: {value if isinstance(value, str) else _json(value)}"
        for name, value in values.items()
        if name not in texts
    ]
    return "\n".join([*lines, *(f"{name}:\n\n{text.rstrip()}\n" for name, text in texts.items())]).rstrip("\n")


def format_error(error: Json) -> str:
    data = error["data"]
    trace = data.get("traceback") if isinstance(data, dict) else None
    detail = trace or ("" if data is None else f"data: {_json(data):.2000}")
    return "\n  ".join([f"error[{error['code']}] {_place(error)}{error['message']}", *str(detail).splitlines()])


def format_warning(warning: Json) -> str:
    return f"warning[{warning['code']}] {_place(warning)}{warning['message']}"


def format_question(question: Json) -> str:
    inputs = [f"with {_approved(question['inputs'], question['question'])}"] if "inputs" in question else []
    schema = question["schema"]
    wanted = "yes or no" if schema == {"type": "boolean"} else "text" if schema == {"type": "string"} else _json(schema)
    return "\n  ".join([f"{_place(question)}{question['question']}", *inputs, f"answer: {wanted}"])


def _approved(inputs: Any, question: str) -> str:
    """As JSON, but for a long text that the question has shown whole."""

    def shown(value: Any) -> str:
        if isinstance(value, str) and len(value.strip()) > _LONG and value.strip() in question:
            return f"<{len(value):,} characters, as above, from {_json(value.strip()[:20])}>"
        return _json(value)

    if not isinstance(inputs, dict):
        return _json(inputs)
    return "{" + ", ".join(f"{_json(name)}: {shown(value)}" for name, value in inputs.items()) + "}"


def _place(about: Json) -> str:
    return f'step "{about["step"]}": ' if about.get("step") else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def what_next(run: skillpin.Run) -> str:
    name = shlex.quote(run.id)
    on_engine = (
        f"goes on without you. Wait for it with `skillpin resume {name}`, or end it with `skillpin cancel {name}`."
    )
    endings = {
        "succeeded": "succeeded.",
        "failed": f"failed. See `skillpin runs {name}`, or try again with `skillpin resume {name}`.",
        "interrupted": f"is interrupted. Go on with: skillpin resume {name}",
        "running": "goes on in the process that has it." if run.folder else on_engine,
    }
    return f"Run {run.id} {endings.get(run.status, f'is {run.status}.')}"
