"""A run's results, errors, warnings and questions, as people read them."""

import json
import shlex
from typing import Any

import skillpin

Json = dict[str, Any]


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
    inputs = [f"with {_json(question['inputs'])}"] if "inputs" in question else []
    schema = question["schema"]
    wanted = "yes or no" if schema == {"type": "boolean"} else "text" if schema == {"type": "string"} else _json(schema)
    return "\n  ".join([f"{_place(question)}{question['question']}", *inputs, f"answer: {wanted}"])


def _place(about: Json) -> str:
    return f'step "{about["step"]}": ' if about.get("step") else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def what_next(run: skillpin.Run) -> str:
    name = shlex.quote(run.id)
    endings = {
        "succeeded": "succeeded.",
        "failed": f"failed. See `skillpin runs {name}`, or try again with `skillpin resume {name}`.",
        "interrupted": f"is interrupted. Go on with: skillpin resume {name}",
        "running": "goes on in the process that has it.",
    }
    return f"Run {run.id} {endings.get(run.status, f'is {run.status}.')}"
