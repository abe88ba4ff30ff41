"""A pytest plugin that collects examples as tests, and offers the fixture `skillpin_run`.

Every start of pytest imports this module, so it imports skillpin's core only once either is used.
"""

from __future__ import annotations

import asyncio
import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.sdk.examples import Case
    from skillpin_plugins.sdk.recordings import Recorder

# The open projects, by their root and the folder of their extra pack.
_PROJECTS = pytest.StashKey[dict[tuple[Path, Path | None], "skillpin.Project"]]()
_RECORDERS = pytest.StashKey[dict["skillpin.Project", "Recorder"]]()
_DECORATOR_WITH_EXAMPLES = re.compile(rb"\bexamples\s*=")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect the file if it is a skill or a flow that has examples."""
    if file_path.suffix not in (".yaml", ".yml", ".py"):
        return None
    content = file_path.read_bytes()
    if b"examples" not in content:
        return None
    if file_path.suffix == ".py":
        may_have_some = b"skillpin" in content and _DECORATOR_WITH_EXAMPLES.search(content)
        is_test = file_path.name.startswith(("test_", "conftest")) or file_path.stem.endswith("_test")
        return _Examples.from_parent(parent, path=file_path) if may_have_some and not is_test else None
    if file_path.stem == "skill" and _nearest(file_path.parent, "pack.y*ml"):
        return _Examples.from_parent(parent, path=file_path)
    if b"uses" in content and file_path in _project_around(file_path.parent, parent.config).flows():
        return _Examples.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_exception_interact(node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
    """Make `--pdb` stop in the frame of the skill that raised, when a test has failed because a run did."""
    if not call.excinfo or not node.config.getoption("usepdb", default=False):
        return
    from skillpin_plugins.sdk.debugging import skill_frames

    error = node.failure if isinstance(node, _Example) else call.excinfo.value
    cause = error.__cause__ if isinstance(error, skillpin.RunError) else None
    if cause and (frames := skill_frames(cause)):
        call.excinfo = pytest.ExceptionInfo.from_exception(cause.with_traceback(frames))


@pytest.fixture
def skillpin_run(request: pytest.FixtureRequest) -> Callable[..., skillpin.Run]:
    """Return a function that runs a flow or a pin without a record: `skillpin_run(target, inputs, mock=...)`.

    A failed run raises `RunError`. `config` and `resources` are as for `Project`. The calls of a test that give the
    same ones share their resources, which close when the test ends.
    """
    project = _project_around(request.path.parent, request.config)
    # This imports the working packs now, so that a test can patch one that is not installed. It probes no remote.
    for skill in project.skills():
        if skill.pack.source.origin == "working":
            with suppress(skillpin.CheckError):  # A test that runs the skill gets its faults.
                project.flow(str(skill.pin))

    own_projects: list[tuple[object, skillpin.Project]] = []  # Each with what it was given.

    def project_with(config: Mapping[str, Any], resources: Mapping[str, object]) -> skillpin.Project:
        given = copy.deepcopy(config), {name: id(value) for name, value in resources.items()}
        own = next((known for earlier, known in own_projects if earlier == given), None)
        if not own:
            own = _open_project(*_places(request.path.parent, request.config), config=config, resources=resources)
            request.addfinalizer(own.close)
            own_projects.append((given, own))
        return own

    def run(
        target: str | Path,
        inputs: Mapping[str, Any] | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        resources: Mapping[str, object] | None = None,
        **options: Any,
    ) -> skillpin.Run:
        __tracebackhide__ = True
        chosen = project_with(config or {}, resources or {}) if config or resources else project
        try:
            return asyncio.run(chosen.trial(target, inputs, check=True, **options))
        except skillpin.RunError as error:
            data = error.run.error["data"] if error.run.error else None
            if isinstance(data, dict) and "traceback" in data:  # An isolated skill's frames are only there.
                error.add_note(str(data["traceback"]))
            raise

    return run


class _Examples(pytest.File):
    """The file of a skill or a flow."""

    def collect(self) -> Iterator[pytest.Item]:
        """Yield a test for each example."""
        from skillpin_plugins.sdk.examples import cases_of

        project = _project_around(self.path.parent, self.config)
        is_module = self.path.suffix == ".py" and self.path not in project.flows()
        if is_module and not any(self.path.resolve().is_relative_to(pack.source.path) for pack in project.packs()):
            return  # It is in no pack.
        file = self.path.resolve()
        skills = [skill for skill in project.skills() if skill.pack.source.folder / skill.file == file]
        pins = [str(skill.pin) for skill in skills]
        if is_module:
            errors = [fault for fault in project.faults() if fault.file == str(file) and fault.severity == "error"]
            if errors := errors or [fault for skill in skills for fault in skill.faults if fault.severity == "error"]:
                raise self.CollectError(str(skillpin.CheckError(errors)))
            yield from self._examples_of(project, [skill for skill in skills if skill.examples])
            return
        if not pins and file.stem == "skill":
            errors = [fault for fault in project.check(file) if fault.severity == "error"]
            if errors:
                raise self.CollectError(str(skillpin.CheckError(errors)))
            return  # The skill is switched off.
        try:
            flow = project.flow(pins[0] if pins else file, check=False)
        except skillpin.CheckError as error:
            raise self.CollectError(str(error)) from None
        for case in cases_of(flow):
            yield _Example.from_parent(self, name=case.name, case=case, project=project)

    def _examples_of(self, project: skillpin.Project, skills: list[skillpin.Skill]) -> Iterator[pytest.Item]:
        """Yield the examples of a module's decorated functions, each named with its skill."""
        from skillpin_plugins.sdk.examples import cases_of

        for skill in skills:
            for case in cases_of(project.flow(str(skill.pin), check=False)):
                name = f"{skill.pin.skill}@{skill.pin.version} {case.name}"
                yield _Example.from_parent(self, name=name, case=case, project=project)


class _Example(pytest.Item):
    """One example as a test. `failure` is the error of its run, if that has failed and the test with it."""

    failure: skillpin.RunError | None = None

    def __init__(self, *, case: Case, project: skillpin.Project, **options: Any) -> None:
        super().__init__(**options)
        self._case = case
        self._project = project

    def runtest(self) -> None:
        """Run the example, and fail with its problems."""
        failures: list[skillpin.RunError] = []
        recorder = self.config.stash[_RECORDERS][self._project]
        try:
            problems = asyncio.run(self._case.run(self._project, recorder, on_failure=failures.append))
        except skillpin.CheckError as error:
            problems = [str(error)]
        if problems:
            self.failure = next(iter(failures), None)
            pytest.fail("\n".join(problems), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the example's file, its line counted from 0, and its title."""
        return self.path, self._case.example.line - 1, f"{self._case.flow.name}: {self._case.name}"


def _project_around(folder: Path, config: pytest.Config) -> skillpin.Project:
    """Return the project that holds the folder, which stays open until pytest ends."""
    places = _places(folder, config)
    projects = config.stash.setdefault(_PROJECTS, {})
    if places not in projects:
        from skillpin_plugins.sdk.recordings import Recorder

        recorder = Recorder()
        project = _open_project(*places, plugins=[recorder])
        config.stash.setdefault(_RECORDERS, {})[project] = recorder
        config.add_cleanup(project.close)
        projects[places] = project
    return projects[places]


def _places(folder: Path, config: pytest.Config) -> tuple[Path, Path | None]:
    """Return the root of a folder's project, and the pack or the pack's distribution that the folder is in."""
    root = _nearest(folder, "skillpin.y*ml", "skillpin.lock") or config.rootpath
    return root, _nearest(folder, "pack.y*ml", "src/*/pack.y*ml")


def _open_project(root: Path, pack: Path | None, **options: Any) -> skillpin.Project:
    return skillpin.Project(root, packs=[pack] if pack else [], in_place=True, **options)


def _nearest(start: Path, *patterns: str) -> Path | None:
    """Return the nearest folder upwards that has a file which matches one of the patterns."""
    for folder in (start, *start.parents):
        if any(any(folder.glob(pattern)) for pattern in patterns):
            return folder
    return None
