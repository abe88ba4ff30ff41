"""The command `plan`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.inputs import InputsFile, Pairs
from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal


def plan(
    context: typer.Context,
    request: Annotated[str, typer.Argument(metavar="[REQUEST]", help="What the flow should do, in your words.")] = "",
    failed_run: Annotated[
        str | None,
        typer.Option("--from", metavar="RUN", help="Repair this failed run's flow.", autocompletion=completion.run_ids),
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Save the flow, instead of printing it.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Let --out replace a file.")] = False,
    run: Annotated[bool, typer.Option("--run", help="Save the flow, show it, and after a yes run it.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Say yes to --run now. Not to a repair after it.")] = False,
    repair: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, help="If the run fails, replan and go on, up to N times. New writes wait for a yes."
        ),
    ] = 0,
    pairs: Pairs = None,
    inputs_file: InputsFile = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="An entry under `models` in skillpin.yaml.")] = "default",
    as_json: JsonOption = False,
) -> None:
    """Have a model draft a pinned flow that passes `check`, from a request or from a failed run."""
    from skillpin_plugins.planner.session import PlanOptions, PlanSession

    path = Path(os.path.abspath(out)) if out else None
    if not request.strip() and not failed_run:
        raise typer.BadParameter("say what the flow should do, or give --from RUN", param_hint="REQUEST")
    if yes and not run:
        raise typer.BadParameter("it means nothing without --run", param_hint="--yes")
    if repair and not run:
        raise typer.BadParameter("it means nothing without --run", param_hint="--repair")
    if repair and failed_run:
        message = "it is for a new plan. To repair that run and keep its work, use --out, and then `resume --latest`"
        raise typer.BadParameter(message, param_hint="--repair")
    if path and path.suffix not in (".yaml", ".yml"):
        raise typer.BadParameter("a flow's file ends in .yaml or .yml", param_hint="--out")
    if path and os.path.lexists(path) and not force:
        hint = "Choose another name, or replace it with --force."
        raise skillpin.CheckError(skillpin.Fault("exists", f"{display_path(path)} is already there", hint))
    options = PlanOptions(
        request=request.strip(),
        failed_run=failed_run,
        out=path,
        force=force,
        run=run,
        yes=yes,
        repairs=repair,
        pairs=pairs,
        inputs_file=inputs_file,
    )
    PlanSession(get_terminal(context), model).run(options)
