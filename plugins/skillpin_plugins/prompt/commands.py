"""`feedback` and `improve`."""

import asyncio
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk import completion, syntax
from skillpin_plugins.sdk.arguments import RunId
from skillpin_plugins.sdk.examples import differences
from skillpin_plugins.sdk.inputs import read_file_argument
from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal, has_errors, pluralize, table

Json = dict[str, Any]


def feedback(
    context: typer.Context,
    run_id: RunId,
    tag: Annotated[str, typer.Option(help="What sort of fault it is, in a word or two. `improve` groups by it.")],
    step: Annotated[
        str | None, typer.Option(metavar="ID", help="The step, as a, a.b or a[3]. Not needed if there is only one.")
    ] = None,
    fix: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The right outputs, as JSON or YAML, or the right text; - for stdin."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was wrong.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Record a verdict on the result of a step."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        verdict = project.feedback(run_id, step, tag, fix=_read_fix(fix) if fix else None, note=note)
        number = len(project.verdicts(verdict["uses"]))
    terminal.result(f"Recorded. {verdict['uses']} has {pluralize(number, 'verdict')}.")
    terminal.finish({"verdict": verdict})


def _read_fix(name: str) -> Any:
    """Text, unless the file's name says that it is data or, with no such sign, it is a JSON object."""
    try:
        content = read_file_argument(name)
        if name.lower().endswith((".json", ".yaml", ".yml")):
            return {} if (value := syntax.load_yaml(content, name)) is None else value
        text = content.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except OSError as error:
        fault = skillpin.Fault("unreadable-file", f"cannot read the fix: {error.strerror}", "Check the path.", name)
        raise skillpin.CheckError(fault) from None
    except UnicodeError:
        raise skillpin.CheckError(syntax.why_not_text(content, name)) from None
    try:
        return syntax.load_either(content, name) if text.startswith("{") else text or {}
    except skillpin.CheckError as error:
        if syntax.is_mistyped_data(text, error):
            raise
    return text


def improve(
    context: typer.Context,
    pin: Annotated[str, typer.Argument(metavar="PIN", help="A prompt skill.", autocompletion=completion.targets)],
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that drafts; by default the skill's.")
    ] = None,
    run_tools: Annotated[
        bool, typer.Option("--run-tools", help="Try an agent too, although its tools then run.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Draft a prompt's next version from the verdicts on it, and try both on the corrections. No pin moves."""
    from skillpin_plugins.prompt import drafting, models
    from skillpin_plugins.prompt.templates import Prompt

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        skill = project.skill(pin)
        verdicts = project.verdicts(str(skill.pin))
        groups, fixes = drafting.grouped(verdicts), drafting.corrections(verdicts)
        rows = [(tag, pluralize(len(each), "verdict"), each[-1]["note"][:80]) for tag, each in groups.items()]
        terminal.result(table(rows))
        document: Json = {"pin": str(skill.pin), "groups": {tag: len(each) for tag, each in groups.items()}}
        prompt = Prompt(skill) if skill.kind == "prompt" else None
        if (faults := list(_obstacles(skill, verdicts, bool(prompt and not prompt.is_agent_skill)))) or not prompt:
            terminal.finish(document, faults[:1], exit_code=2)
        drafter = models.choose(project.settings, model or skill.option("model", "default"))
        try:
            rules = asyncio.run(drafting.rules_for(prompt, groups, drafter))
        except skillpin.SkillError as error:
            terminal.finish(
                document, [skillpin.Fault(error.code, project.mask(error.message), "Nothing was written.")], exit_code=1
            )
        examples = fixes[-drafting.MOST_EXAMPLES :]
        if not rules and not examples:
            message, hint = "the verdicts give nothing to add", "Record some with --fix, or say more with --note."
            terminal.finish(document, [skillpin.Fault("no-verdicts", message, hint)], exit_code=1)
        draft = drafting.draft(skill, prompt, list(rules.values()), examples)
    _write(draft.folder, draft.files)
    with terminal.open_project() as project:
        if has_errors(faults := project.check(draft.pin)):
            shutil.rmtree(draft.folder)
            terminal.finish(document, faults, exit_code=2)
        tried = fixes if run_tools or not skill.option("tools") else []
        trials = asyncio.run(_compare(project, str(skill.pin), draft.pin, tried, len(fixes) - len(examples)))
    added = f"{pluralize(len(rules), 'rule')} and {pluralize(len(examples), 'example')}"
    lines = [f"\nDrafted {draft.pin} in {display_path(draft.folder)}, with {added} more."]
    lines += [f"  {tag}: {rule}" for tag, rule in rules.items()]
    lines += _scores(trials, str(skill.pin), draft.pin)
    lines += ["It was not tried, since its tools would run. --run-tools allows that."] if fixes and not tried else []
    terminal.result(
        "\n".join([*lines, "No pin has moved. To adopt the draft, drop the -rc from its version, and `upgrade`."])
    )
    terminal.finish(
        {**document, "draft": draft.pin, "folder": display_path(draft.folder), "rules": rules, "trials": trials}
    )


def _obstacles(skill: skillpin.Skill, verdicts: list[Json], is_template: bool) -> Iterator[skillpin.Fault]:
    if not verdicts:
        hint = "Record some with `skillpin feedback RUN --step ID --tag TAG --fix FILE`."
        yield skillpin.Fault("no-verdicts", f"there is no verdict on {skill.pin}", hint)
    if not is_template:
        yield skillpin.Fault("not-a-prompt", f"{skill.pin} has no prompt template", "Mend it by hand, by the verdicts.")
    if skill.pack.source.origin != "working":
        hint = "Install the pack's source with `pip install -e`, or put it in skill_packs/."
        yield skillpin.Fault("not-working", f"{skill.pin} is not in a working pack, so no draft can go beside it", hint)


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
    except OSError as error:
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", "Make the pack writable.", str(folder))
        raise skillpin.CheckError(fault) from None


async def _compare(project: skillpin.Project, old: str, new: str, examples: list[Json], unseen: int) -> list[Json]:
    async def misses(pin: str, example: Json) -> list[str]:
        run = await project.trial(pin, example["with"])
        failure = f"[{run.error['code']}] {run.error['message']}" if run.error else f"it is {run.status}"
        return [failure] if run.outputs is None else list(differences(example["outputs"], run.outputs, ""))

    return [
        {
            "tag": each["name"],
            "inputs": each["with"],
            "is_example": number >= unseen,
            "old": await misses(old, each),
            "new": await misses(new, each),
        }
        for number, each in enumerate(examples)
    ]


def _scores(trials: list[Json], old: str, new: str) -> list[str]:
    rows = [(each["tag"], *("; ".join(each[side])[:70] or "right" for side in ("old", "new"))) for each in trials]
    totals = [f"{sum(not each[side] for each in trials)} of {len(trials)} right" for side in ("old", "new")]
    caveat = "The draft has these corrections as examples, so this does not show how it does on other inputs."
    return ["", table([("CORRECTION", old, new), *rows, ("", *totals)]), "", caveat] if trials else []
