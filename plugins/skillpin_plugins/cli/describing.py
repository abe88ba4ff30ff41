"""Describes a skill or a flow for `show`, as text or as a Mermaid chart."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any

import skillpin
from skillpin_plugins.sdk.terminal import table

Step = Mapping[str, Any]  # A value of `Flow.graph()`.
Rows = Sequence[Sequence[str]]

_TICKS_SHOWN = 5


def describe_skill(
    flow: skillpin.Flow, skill: skillpin.Skill, *, file: str, used_by: list[str], steps: Mapping[str, Step]
) -> str:
    """Describe a skill. `flow` is the one that runs it alone, and only a `flow:` skill has `steps`."""
    source = skill.pack.source
    origin = f"{source.origin}, from {source.distribution}" if source.distribution else source.origin
    optional_facts = {
        "when": skill.when,
        "approve": skill.option("approve"),
        "approver": skill.option("approver"),
        "expires": str(skill.option("expires") or ""),
        "deprecated": skill.deprecated,
        "kind": skill.kind,
        "file": file,
    }
    facts = [(label, value) for label, value in optional_facts.items() if value]
    facts.append(("pack", f"{skill.pack.name} {skill.pack.version} ({origin})"))
    facts.append(("digest", skill.pack.digest))
    facts.append(("used by", ", ".join(used_by) or "no flow"))
    return _describe(
        flow, facts=facts, outputs=_field_rows(skill.outputs), steps=steps, config=_config_rows(skill.pack)
    )


def describe_flow(flow: skillpin.Flow, *, file: str, steps: Mapping[str, Step]) -> str:
    """Describe a flow: its inputs, outputs and steps."""
    facts = [("file", file)] if file else []
    if schedule := schedule_of(flow):
        facts.append(("schedule", f"{schedule['expression']} in {schedule['timezone']}"))
        facts += zip_longest(["next ticks"], schedule["next"], fillvalue="")
    return _describe(flow, facts=facts, outputs=[(name,) for name in flow.outputs], steps=steps)


def schedule_of(flow: skillpin.Flow) -> dict[str, Any] | None:
    """Return a flow's schedule with its next ticks, as JSON. Return None if it has none."""
    schedule = flow.on.schedule if flow.on else None
    if not schedule:
        return None
    ticks = [tick.isoformat() for tick in islice(schedule.ticks(), _TICKS_SHOWN)]
    return {"expression": schedule.expression, "timezone": schedule.timezone, "next": ticks}


def mermaid_chart(steps: Mapping[str, Step]) -> str:
    """Draw the steps of a flow as a Mermaid flowchart."""
    # Nodes are numbered, since a step may be called `end` or be in any script. Ids and pins need no escaping in labels.
    nodes = {name: f"s{number}" for number, name in enumerate(steps)}
    lines = ["flowchart TD"]
    for name, step in steps.items():
        label = "<br/>".join(filter(None, (name, step["uses"], _step_notes(step))))
        box = f'[["{label}"]]' if step["loops"] else f'["{label}"]'
        lines.append(f"    {nodes[name]}{box}")
    for name, step in steps.items():
        lines += [f"    {nodes[earlier]} --> {nodes[name]}" for earlier in step["after"] if earlier in nodes]
    return "\n".join(lines)


def _describe(flow: skillpin.Flow, *, facts: Rows, outputs: Rows, steps: Mapping[str, Step], config: Rows = ()) -> str:
    sections: dict[str, Rows] = {
        "inputs": _field_rows(flow.inputs),
        "outputs": outputs,
        "config of its pack": config,
        "steps": [_step_row(name, step) for name, step in steps.items()],
    }
    paragraphs = [f"{flow.name}\n{flow.description}".strip(), table([*facts, ("effects", flow.effects)])]
    for title, rows in sections.items():
        if rows:
            paragraphs.append(f"{title}\n{table(rows, indent='  ')}")
    return "\n\n".join(paragraphs)


def _field_rows(fields: skillpin.Fields) -> Rows:
    rows = []
    for name in fields.names:
        if name in fields.defaults:
            note = f"default {json.dumps(fields.defaults[name], ensure_ascii=False)}"
        elif name in fields.required:
            note = ""
        else:
            note = "optional"
        description = str(fields.field(name).get("description", "")).strip()
        rows.append((name, fields.describe(name), note, description))
    return rows


def _config_rows(pack: skillpin.Pack) -> Rows:
    """Describe what the pack takes. The project's own values are never shown."""
    rows = []
    for name, value in pack.config.items():
        note = "" if value["required"] else "optional"
        if value["default"]:
            note = f"default {value['default']}"
        rows.append((name, value["type"], note, value["description"]))
    return rows


def _step_row(name: str, step: Step) -> Sequence[str]:
    after = f"after {', '.join(step['after'])}" if step["after"] else ""
    return name, step["uses"], _step_notes(step), after


def _step_notes(step: Step) -> str:
    notes = []
    if step["loops"]:
        notes.append("for each")
    if step["conditional"]:
        notes.append("if")
    if canary := step.get("canary"):
        notes.append(f"canary {canary['uses']} for {canary['share'] * 100:g}%")
    return ", ".join(notes)
