"""The commands `feedback` and `improve`."""

from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk import completion, syntax
from skillpin_plugins.sdk.arguments import RunId
from skillpin_plugins.sdk.inputs import read_file_argument
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal, pluralize


def feedback(
    context: typer.Context,
    run_id: RunId,
    tag: Annotated[str, typer.Option(help="What sort of fault it is, in a word or two. Not needed with --note.")] = "",
    step: Annotated[
        str | None, typer.Option(metavar="ID", help="The step, as a, a.b or a[3]. Not needed if there is only one.")
    ] = None,
    fix: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The right outputs, as JSON or YAML, or the right text; - for stdin."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was wrong. `improve` groups similar notes.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Record a verdict on the result of a step."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        right_outputs = _read_fix(fix) if fix else None
        verdict = project.feedback(run_id, step, tag, fix=right_outputs, note=note)
        total = len(project.verdicts(verdict["uses"]))
    terminal.result(f"Recorded. {verdict['uses']} has {pluralize(total, 'verdict')}.")
    terminal.finish({"verdict": verdict})


def _read_fix(name: str) -> Any:
    """Read the file of `--fix`: as data if its name says so or it holds an object, and otherwise as text.

    An empty file gives an empty object.
    """
    try:
        content = read_file_argument(name)
        if name.lower().endswith((".json", ".yaml", ".yml")):
            value = syntax.load_yaml(content, name)
            return {} if value is None else value
        text = content.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except OSError as error:
        fault = skillpin.Fault("unreadable-file", f"cannot read the fix: {error.strerror}", "Check the path.", name)
        raise skillpin.CheckError(fault) from None
    except UnicodeError:
        raise skillpin.CheckError(syntax.why_not_text(content, name)) from None
    if not text:
        return {}
    if not text.startswith("{"):
        return text
    try:
        return syntax.load_either(content, name)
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
    by_meaning: Annotated[
        bool, typer.Option("--by-meaning", help="Have the model group the notes. By default, shared words do.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Draft a prompt's next version from the verdicts on it, and try both on the corrections. No pin moves."""
    from skillpin_plugins.prompt.improving import Improvement

    Improvement(get_terminal(context)).run(pin, model=model, run_tools=run_tools, by_meaning=by_meaning)
