"""Describes a skill to an agent that chooses among tools."""

from __future__ import annotations

import skillpin


def describe_skill(skill: skillpin.Skill) -> str:
    """Return the skill's description, or else its pin, and lines on when to use it and whether it is deprecated."""
    lines = [skill.description.strip() or str(skill.pin)]
    if skill.when:
        lines.append(f"Use when: {skill.when.strip()}")
    if skill.deprecated:
        lines.append(f"Deprecated: {skill.deprecated.strip()}")
    return "\n".join(lines)
