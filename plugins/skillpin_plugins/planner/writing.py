"""A draft as the text of a flow file."""

import textwrap
from collections.abc import Iterable

from skillpin_plugins.planner.guide import FLOW_KEYS
from skillpin_plugins.prompt.models import Json
from skillpin_plugins.sdk.yaml_text import dump


def flow_text(flow: Json) -> str:
    """In the order that people write it: the name first, and in a step the pin."""
    steps = {
        name: dict(sorted(step.items(), key=lambda pair: (pair[0] != "uses", pair[0] == "checks")))
        for name, step in flow["steps"].items()
    }
    return dump({key: steps if key == "steps" else flow[key] for key in FLOW_KEYS if flow.get(key) or key == "steps"})


def comments(notes: Iterable[tuple[str, str]]) -> str:
    """A labelled comment for each note that says anything. Nothing in it can end the comment."""
    lines = []
    for label, text in notes:
        if words := "".join(each if each.isprintable() else " " for each in text).split():
            lines += textwrap.wrap(
                f"{label}: {' '.join(words)}",
                120,
                initial_indent="# ",
                subsequent_indent="#   ",
                break_on_hyphens=False,
            )
    return "".join(f"{line}\n" for line in lines)
