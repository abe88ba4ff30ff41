"""Writes a draft as the text of a flow file."""

import textwrap
from collections.abc import Iterable

from skillpin_plugins.planner.guide import FLOW_KEYS
from skillpin_plugins.planner.model import Json
from skillpin_plugins.sdk.yaml_text import dump

_LINE_WIDTH = 120


def flow_text(flow: Json) -> str:
    """Return a flow as YAML, with its keys in the order that people write them. Empty keys are left out."""
    ordered: Json = {}
    for key in FLOW_KEYS:
        if key == "steps":
            ordered[key] = {name: _order_step(step) for name, step in flow["steps"].items()}
        elif flow.get(key):
            ordered[key] = flow[key]
    return dump(ordered)


def comments(notes: Iterable[tuple[str, str]]) -> str:
    """Return a YAML comment for each label and text, unless the text is empty. No text can break out of its comment."""
    lines = []
    for label, text in notes:
        printable = "".join(character if character.isprintable() else " " for character in text)
        words = printable.split()
        if words:
            lines += textwrap.wrap(
                f"{label}: {' '.join(words)}",
                width=_LINE_WIDTH,
                initial_indent="# ",
                subsequent_indent="#   ",
                break_on_hyphens=False,
            )
    return "".join(f"{line}\n" for line in lines)


def _order_step(step: Json) -> Json:
    """Put `uses` first and `checks` last."""
    keys = sorted(step, key=lambda key: (key != "uses", key == "checks"))
    return {key: step[key] for key in keys}
