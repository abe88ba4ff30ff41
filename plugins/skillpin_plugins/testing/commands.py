"""The command `test`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.arguments import Paths, current_pack
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal, has_errors, pluralize


def test(
    context: typer.Context,
    paths: Paths = None,
    record: Annotated[
        bool, typer.Option("--record", help="Keep the replies of models and remotes, for later tests to run offline.")
    ] = False,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let --record call remotes that may change something.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the examples of skills and flows. By default those of the working packs and the project's flows."""
    from skillpin_plugins.sdk.examples import run_examples
    from skillpin_plugins.sdk.recordings import Recorder

    recorder = Recorder(record=record, allow_writes=allow_writes)
    terminal = get_terminal(context)
    places = [path for path in paths or () if Path(path).exists()]
    given_pins = [path for path in paths or () if path not in places]
    with terminal.open_project(packs=places or current_pack(), in_place=True, plugins=[recorder]) as project:
        if paths:
            packs = [pack for pack in project.packs() if _overlaps(pack.source.path, places)]
            skills = [skill for skill in project.skills() if skill.pack in packs and _is_selected(skill, places)]
            flows = project.flows(*places) if places else []
        else:
            packs = [pack for pack in project.packs() if pack.source.origin == "working"]
            skills = [skill for skill in project.skills() if skill.pack in packs]
            flows = project.flows()
        pins = [str(skill.pin) for skill in skills]
        results = asyncio.run(run_examples(project, [*pins, *flows, *given_pins], recorder))
        results.add_faults(recorder.warnings)
        results.add_faults(fault for pack in packs for fault in pack.faults)

    terminal.show_faults(results.faults)
    for failure in results.describe_failures():
        terminal.result(failure)
    if results.cases:
        terminal.result(results.summary(always=("passed", "failed")))
    else:
        terminal.result(f"No examples in {pluralize(len(skills), 'skill')} and {pluralize(len(flows), 'flow')}.")
    if record:
        terminal.result(f"Recorded the replies for {pluralize(recorder.saved, 'example')}.")

    exit_code = 0
    if has_errors(results.faults):
        exit_code = 2
    elif results.counts["failed"]:
        exit_code = 1
    document = {**results.counts, "examples": results.cases, "recorded": recorder.saved}
    terminal.finish(document, results.faults, exit_code=exit_code)


def _overlaps(folder: Path, places: list[str]) -> bool:
    """Tell whether one of the places holds the folder, or lies in it."""
    resolved = (Path(place).resolve() for place in places)
    return any(folder.is_relative_to(place) or place.is_relative_to(folder) for place in resolved)


def _home_of(skill: skillpin.Skill) -> Path:
    """Return a skill's own folder, or the module that holds its decorator."""
    file = skill.pack.source.folder / skill.file
    return file if skill.is_decorated else file.parent


def _is_selected(skill: skillpin.Skill, places: list[str]) -> bool:
    """Tell whether the places select the skill. One that is in no skill's folder, as pack.yaml is, selects them all."""
    pack_folder = skill.pack.source.path
    if _overlaps(_home_of(skill), places):
        return True
    skill_folders = [_home_of(other) for other in skill.pack.skills.values()]
    in_pack = [place for place in places if _overlaps(pack_folder, [place])]
    return any(not any(_overlaps(folder, [place]) for folder in skill_folders) for place in in_pack)
