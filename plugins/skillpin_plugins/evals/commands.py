"""The command `eval`."""

import asyncio
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.arguments import current_pack
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal

_DEFAULT_CONCURRENCY = 4


def evaluate(
    context: typer.Context,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...",
            help="Pins or flows. The others are compared with the first.",
            autocompletion=completion.targets,
        ),
    ],
    data: Annotated[str, typer.Option(metavar="FILE", help="The cases: JSON lines, YAML or CSV; - for stdin.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The model for every prompt. Give it again to compare models."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="PIN", help="A skill that grades each result, in place of a comparison.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How often each case runs.")] = 1,
    minimum: Annotated[
        str | None, typer.Option("--min", metavar="SCORE", help="Exit with 1 if a target scores less: 0.9 or 90%.")
    ] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Run the steps that may write and have no mock.")
    ] = False,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Cases at once: 4, or 1 with --allow-writes.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score skills or flows on a data set, and show the cases in which they differ."""
    from skillpin_plugins.evals import report
    from skillpin_plugins.evals.checking import check_cases
    from skillpin_plugins.evals.data_sets import read_data_set
    from skillpin_plugins.evals.judging import Judge
    from skillpin_plugins.evals.running import Evaluation, ModelChooser, Options, find_targets, show_progress

    terminal = get_terminal(context)
    lowest = 0.0 if minimum is None else _read_score(minimum)
    default_concurrency = 1 if allow_writes else _DEFAULT_CONCURRENCY
    options = Options(repeat=repeat, concurrency=concurrency or default_concurrency, allow_writes=allow_writes)
    chooser = ModelChooser()
    with terminal.open_project(packs=current_pack(), plugins=[chooser] if model else []) as project:
        targets = find_targets(project, names, model or [])
        flows = list(dict.fromkeys(target.flow for target in targets))
        grader = Judge(project, judge, allow_writes=allow_writes) if judge else None
        data_set = read_data_set(data, flows)
        check_cases(data_set, flows, has_judge=bool(grader), allow_writes=allow_writes)
        warnings = [*data_set.warnings, *(fault for flow in flows for fault in flow.faults)]
        terminal.show_faults(warnings)
        evaluation = Evaluation(project, data_set.cases, options, judge=grader, chooser=chooser)
        with show_progress(len(targets) * len(data_set.cases) * repeat, enabled=terminal.is_interactive) as advance:
            results = asyncio.run(evaluation.run(targets, advance))

    terminal.result(report.describe(results, data_set.name))
    below = [result.target.label for result in results if result.score < lowest]
    if below:
        terminal.result(f"\nBelow --min {minimum}: {', '.join(below)}")
    warnings += report.warnings_of(results)
    terminal.finish(report.to_json(results), warnings, exit_code=1 if below else 0)


def _read_score(text: str) -> float:
    try:
        score = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        score = -1
    if "%" in text:
        score = round(score / 100, 12)
    if not 0 <= score <= 1:
        hint = "Give a share from 0 to 1, such as 0.9, or a percentage, such as 90%."
        raise skillpin.CheckError(skillpin.Fault("bad-value", f'--min "{text}" is not a score', hint))
    return score
