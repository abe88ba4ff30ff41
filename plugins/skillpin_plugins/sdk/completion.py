"""What the shell offers on Tab."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

import skillpin


def targets(incomplete: str) -> list[str]:
    return _offer(
        incomplete, lambda project: [*map(os.path.relpath, project.flows()), *(str(s.pin) for s in project.skills())]
    )


def run_ids(incomplete: str) -> list[str]:
    return _offer(incomplete, lambda project: [run.id for run in project.runs(50)])


def _offer(incomplete: str, find: Callable[[skillpin.Project], Iterable[str]]) -> list[str]:
    with suppress(skillpin.SkillpinError), skillpin.Project.find() as project:
        return [each for each in find(project) if each.startswith(incomplete)]
    return []
