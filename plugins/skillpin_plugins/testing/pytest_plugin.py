"""Collects examples as tests, and offers the fixture `skillpin_run`.

It imports skillpin's core only when one is used.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.sdk.examples import Case

_PROJECTS = pytest.StashKey[dict[tuple[Path, Path | None], "skillpin.Project"]]()


def _project(config: pytest.Config, near: Path) -> skillpin.Project:
    """The project around a file. A pack around the file, or a pack's distribution, is one of its working packs."""
    folders = [near, *near.parents]
    root = next(
        (each for each in folders if any(each.glob("skillpin.y*ml")) or (each / "skillpin.lock").exists()),
        config.rootpath,
    )
    around = next((each for each in folders if any(each.glob("pack.y*ml")) or any(each.glob("src/*/pack.y*ml"))), None)
    projects = config.stash.setdefault(_PROJECTS, {})
    if (root, around) not in projects:
        projects[root, around] = skillpin.Project(root, packs=[around] if around else [], in_place=True)
        config.add_cleanup(projects[root, around].close)
    return projects[root, around]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml") or b"examples" not in file_path.read_bytes():
        return None
    is_skill = file_path.stem == "skill" and any(any(folder.glob("pack.y*ml")) for folder in file_path.parents)
    if is_skill or (
        b"uses" in file_path.read_bytes() and file_path in _project(parent.config, file_path.parent).flows()
    ):
        return _Examples.from_parent(parent, path=file_path)
    return None


class _Examples(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from skillpin_plugins.sdk.examples import cases_of

        project, file = _project(self.config, self.path.parent), self.path.resolve()
        pins = [str(skill.pin) for skill in project.skills() if skill.pack.source.folder / skill.file == file]
        if not pins and file.stem == "skill":
            if faults := [fault for fault in project.check(file) if fault.severity == "error"]:
                raise self.CollectError(str(skillpin.CheckError(faults)))
            return  # It is switched off.
        try:
            flow = project.flow(pins[0] if pins else file, check=False)
        except skillpin.CheckError as error:
            raise self.CollectError(str(error)) from None
        yield from (_Example.from_parent(self, name=case.name, case=case, project=project) for case in cases_of(flow))


class _Example(pytest.Item):
    def __init__(self, *, case: Case, project: skillpin.Project, **options: Any) -> None:
        super().__init__(**options)
        self._case = case
        self._project = project

    def runtest(self) -> None:
        try:
            problems = asyncio.run(self._case.problems(self._project))
        except skillpin.CheckError as error:
            problems = [str(error)]
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._case.line - 1, f"{self._case.flow.name}: {self.name}"


@pytest.fixture
def skillpin_run(request: pytest.FixtureRequest) -> Callable[..., skillpin.Run]:
    """`skillpin_run(flow or pin, inputs, mock=...)` runs it without a record. A failed run raises `RunError`."""
    project = _project(request.config, request.path.parent)
    # Now, so that a test can patch a pack that is not installed.
    project.check(*(pack.source.folder for pack in project.packs() if pack.source.origin == "working"))

    def run(target: str | Path, inputs: Mapping[str, Any] | None = None, **options: Any) -> skillpin.Run:
        __tracebackhide__ = True
        outcome = asyncio.run(project.trial(target, inputs, **options))
        if outcome.error:
            error = skillpin.RunError(outcome)
            if isinstance(outcome.error["data"], dict) and "traceback" in outcome.error["data"]:
                error.add_note(str(outcome.error["data"]["traceback"]))
            raise error
        return outcome

    return run
