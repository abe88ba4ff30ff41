"""Finds what the shell offers on Tab."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

import skillpin

_MAX_RUNS = 50


def targets(incomplete: str) -> list[str]:
    """Return the flow files and the pins that start with the text."""
    return _complete(incomplete, _flows_and_pins)


def run_ids(incomplete: str) -> list[str]:
    """Return the ids of recent runs that start with the text."""
    return _complete(incomplete, lambda project: [run.id for run in project.runs(_MAX_RUNS)])


def _flows_and_pins(project: skillpin.Project) -> list[str]:
    flows = [os.path.relpath(path) for path in project.flows()]
    pins = [str(skill.pin) for skill in project.skills()]
    return flows + pins


def _complete(incomplete: str, find_candidates: Callable[[skillpin.Project], list[str]]) -> list[str]:
    """Return the candidates that start with the text, or none if the project is broken."""
    with suppress(skillpin.SkillpinError), skillpin.Project.find() as project:
        return [candidate for candidate in find_candidates(project) if candidate.startswith(incomplete)]
    return []
