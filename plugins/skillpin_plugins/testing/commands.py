"""`test`."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

import skillpin
from skillpin_plugins.sdk.arguments import Paths, current_pack
from skillpin_plugins.sdk.examples import Case, cases_of
from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal, has_errors, pluralize


@dataclass
class Results:
    rows: list[dict[str, Any]] = field(default_factory=list)
    faults: list[skillpin.Fault] = field(default_factory=list)

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["status"] == "failed"]

    @property
    def counts(self) -> dict[str, int]:
        return {name: sum(row["status"] == name for row in self.rows) for name in ("passed", "failed", "refused")}

    def summary(self, *always: str) -> str:
        """The counts that are not 0, and those to give `always`."""
        return ", ".join(f"{number} {name}" for name, number in self.counts.items() if number or name in always)

    def add(self, case: Case, status: str, problems: list[str]) -> None:
        place = {"target": case.flow.name, "name": case.name, "file": display_path(case.file), "line": case.line}
        self.rows.append({**place, "status": status, "problems": problems})

    def refuse(self, cases: Iterable[Case], error: skillpin.CheckError) -> None:
        self.faults += [fault for fault in error.faults if fault not in self.faults]
        for case in cases:
            self.add(case, "refused", [fault.message for fault in error.faults if fault.severity == "error"])

    def lines(self) -> list[str]:
        """Each failure with its differences."""
        heads = [
            (f"{row['file']}:{row['line']}: {row['target']}, {row['name']} failed", row["problems"])
            for row in self.failed
        ]
        return ["\n  ".join([head, *problems]) for head, problems in heads]


async def run_examples(project: skillpin.Project, targets: Iterable[str | Path]) -> Results:
    """A target or an example that is refused gives its faults, and holds no other back."""
    results = Results()
    for target in targets:
        try:
            cases = cases_of(project.flow(target))
        except skillpin.CheckError as error:
            results.refuse(_readable_cases(project, target), error)
            continue
        for case in cases:
            try:
                problems = await case.problems(project)
                results.add(case, "failed" if problems else "passed", problems)
            except skillpin.CheckError as error:
                results.refuse([case], error)
    return results


def _readable_cases(project: skillpin.Project, target: str | Path) -> list[Case]:
    try:
        return cases_of(project.flow(target, check=False))
    except skillpin.CheckError:
        return []


def test(context: typer.Context, paths: Paths = None, as_json: JsonOption = False) -> None:
    """Run the examples of skills and flows. By default those of the working packs and the project's flows."""
    terminal = get_terminal(context)
    places = [path for path in paths or () if Path(path).exists()]
    with terminal.open_project(packs=places or current_pack(), in_place=True) as project:
        packs = [
            pack
            for pack in project.packs()
            if (pack.source.origin == "working" if not paths else _among(pack.source.folder, places))
        ]
        skills = [skill for skill in project.skills() if skill.pack in packs and _is_meant(skill, places)]
        flows = project.flows(*places) if places or not paths else []
        others = [path for path in paths or () if path not in places]
        results = asyncio.run(run_examples(project, [*(str(skill.pin) for skill in skills), *flows, *others]))
        results.faults += [fault for pack in packs for fault in pack.faults if fault not in results.faults]
    terminal.show_faults(results.faults)
    none = f"No examples in {pluralize(len(skills), 'skill')} and {pluralize(len(flows), 'flow')}."
    terminal.result("\n".join([*results.lines(), results.summary("passed", "failed") if results.rows else none]))
    code = 2 if has_errors(results.faults) else 1 if results.failed else 0
    terminal.finish({**results.counts, "examples": results.rows}, results.faults, exit_code=code)


def _among(folder: Path, places: list[str]) -> bool:
    """Whether one of the places holds the folder, or lies in it."""
    return any(
        folder.is_relative_to(place) or place.is_relative_to(folder)
        for place in (Path(each).resolve() for each in places)
    )


def _is_meant(skill: skillpin.Skill, places: list[str]) -> bool:
    root = skill.pack.source.folder
    folders = [(root / each.file).parent for each in skill.pack.skills.values()]
    # A path in a pack that belongs to no one skill, such as pack.yaml, stands for the whole pack.
    is_shared = any(
        _among(root, [place]) and not any(_among(folder, [place]) for folder in folders) for place in places
    )
    return not places or is_shared or _among((root / skill.file).parent, places)
