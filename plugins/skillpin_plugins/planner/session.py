"""A session of `plan`: it asks its questions, saves the draft, runs it, and repairs a failure or offers to.

Answers are lines of stdin, be that a terminal or a pipe.
"""

import itertools
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypedDict

import skillpin
from skillpin.state import Error
from skillpin_plugins.planner.drafting import Draft, Planner
from skillpin_plugins.planner.failure import Failure, read_failure
from skillpin_plugins.planner.model import Json, PlanningModel, compact_json, shorten
from skillpin_plugins.planner.repairing import RepairRules
from skillpin_plugins.sdk.foreground import Foreground, enter_run_folder
from skillpin_plugins.sdk.inputs import read_inputs, take_files
from skillpin_plugins.sdk.logs import LogFormat
from skillpin_plugins.sdk.outcomes import Outcome, format_error, show_outcome
from skillpin_plugins.sdk.scaffolding import scaffold
from skillpin_plugins.sdk.terminal import Terminal, pluralize
from skillpin_plugins.sdk.typed_values import convert

_MAX_REPAIR_OFFERS = 3  # `yes | skillpin plan --run` must end.
_PERSONS_DECISIONS = ("rejected", "expired")  # No repair goes around these.


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The arguments of `plan`. The defaults are those of a repair that the session offers."""

    request: str
    failed_run: str | None
    out: Path | None = None
    force: bool = False
    run: bool = True
    yes: bool = False
    repairs: int = 0
    pairs: list[str] | None = None
    inputs_file: str | None = None


class Repair(TypedDict):
    """A repair with which a run went on: the `error` that called for it, and its changes. `--json` prints this."""

    error: Error | None
    diff: str
    needs_yes: list[str]


class PlanSession:
    """One use of `plan`, with any repairs that follow."""

    def __init__(self, terminal: Terminal, model_name: str) -> None:
        with terminal.open_project() as project:
            self._root = project.root
            self._model = PlanningModel(project.settings, model_name)
        self._terminal = terminal
        self._faults: list[skillpin.Fault] = []
        self._last_draft: Draft | None = None
        self._saved_file: str | None = None
        self._last_run: skillpin.Run | None = None
        self._repairs: list[Repair] = []
        self._max_repairs = 0

    def run(self, options: PlanOptions) -> NoReturn:
        """Plan, and end the command with a report of the last draft and the last run."""
        self._max_repairs = options.repairs
        try:
            exit_code = self._plan_and_repair(options)
        except skillpin.CheckError as error:
            self._faults += error.faults
            exit_code = 1 if self._last_run else 2  # 2 says that nothing ran.
        except skillpin.SkillError as error:
            self._faults.append(skillpin.Fault(error.code, error.message, "See `models` in skillpin.yaml."))
            exit_code = 1
        draft = self._last_draft
        document = {
            "file": self._saved_file,
            "text": draft.text if draft else None,
            "assumptions": draft.assumptions if draft else [],
            "tokens": self._model.tokens,
            "cost": self._model.cost,
            "run": self._last_run.to_json() if self._last_run else None,
            "repairs": self._repairs,
        }
        self._terminal.finish(document, self._faults, exit_code=exit_code)

    def _plan_and_repair(self, options: PlanOptions) -> int:
        """Make the plan, and make or offer a repair whenever its run fails. Return the exit code."""
        exit_code = self._plan_once(options)
        if options.repairs:
            return self._repair_unattended(options, exit_code)
        for _ in range(_MAX_REPAIR_OFFERS):
            if not self._last_run or self._last_run.status != "failed":
                break
            if not self._confirm("Draft a repair?"):
                self._terminal.message(f"To draft one later: skillpin plan --from {shlex.quote(self._last_run.id)}")
                break
            exit_code = self._plan_once(PlanOptions(request=options.request, failed_run=self._last_run.id))
        return exit_code

    def _repair_unattended(self, options: PlanOptions, exit_code: int) -> int:
        """Repair the plan's run for as long as it fails and repairs are left. Return the last exit code."""
        assert self._last_draft
        agreed = self._last_draft.flow
        for number in range(1, options.repairs + 1):
            run = self._last_run
            if not run or run.status != "failed":
                break
            if _was_refused_by_a_person(run):
                self._terminal.message("It is not repaired, since a person has not agreed to a step.")
                break
            self._terminal.message(f"Repairing run {run.id} ({number} of {options.repairs}).")
            exit_code = self._repair_and_resume(run.id, options.request, agreed)
        return exit_code

    def _repair_and_resume(self, run_id: str, request: str, agreed: Json) -> int:
        """Put a repair in the place of a failed run's flow, and resume the run on it. Return the exit code."""
        foreground = Foreground(self._terminal, LogFormat.TEXT)
        with skillpin.Project(self._root, plugins=foreground.plugins, mask_all_logs=True) as project:
            failure = read_failure(project, run_id)
            assert failure.file
            assert failure.flow
            path = failure.file
            rules = RepairRules(project, project.get_run(run_id), agreed=agreed, failed=failure.flow)
            planner = Planner(project, self._model, ask=lambda _: "", report=self._terminal.message)
            with self._drafting(planner):
                draft = planner.plan(request, failure=failure, inputs={}, rename=lambda _: path.stem, rules=rules)
                _require_unedited(path, failure.flow)
                (self._saved_file,) = scaffold(project, {path: draft.text}, force=True)

            changes = failure.diff(draft.text)
            self._repairs.append(Repair(error=failure.run.error, diff=changes, needs_yes=rules.needs_yes))
            self._terminal.message(changes)
            self._faults += rules.dropped_writes(draft.flow)
            self._terminal.show_faults(self._faults)
            self._terminal.message(f"saved {self._saved_file}")
            outcome = foreground.run(project, project.resume(run_id, latest=True))
            self._last_run = outcome.run
        self._show_outcome(outcome)
        return outcome.exit_code

    def _plan_once(self, options: PlanOptions) -> int:
        """Make one plan, and run it if that is asked for. Return the exit code."""
        foreground = Foreground(self._terminal, LogFormat.TEXT)
        with skillpin.Project(self._root, plugins=foreground.plugins, mask_all_logs=True) as project:
            failure = read_failure(project, options.failed_run) if options.failed_run else None
            # The inputs are read before any token is spent, and before stdin is read for answers. There is no flow
            # yet to convert the pairs by, so they are read again below.
            no_fields = skillpin.Fields({"properties": {}, "required": []})
            given = read_inputs(project, no_fields, options.pairs, options.inputs_file)
            draft, path = self._draft_and_save(project, options, failure, given)
            self._show_draft(draft, options, failure)
            if not path or not options.run:
                return 0

            flow = project.flow(path)
            inputs = _inputs_to_reuse(failure, flow) | given | read_inputs(project, flow.inputs, options.pairs, None)
            inputs = take_files(project, flow.inputs, inputs)
            if not options.yes:  # With --yes nothing is asked, and the run refuses a missing input itself.
                self._ask_for_missing_inputs(flow, inputs)
                self._confirm_run(project, inputs)
            if failure:
                enter_run_folder(failure.run)
            outcome = foreground.run(project, project.run(flow, inputs))
            self._last_run = outcome.run
        self._show_outcome(outcome)
        return outcome.exit_code

    def _draft_and_save(
        self, project: skillpin.Project, options: PlanOptions, failure: Failure | None, inputs: dict[str, Any]
    ) -> tuple[Draft, Path | None]:
        """Return a valid draft, and its file if it is to be saved."""
        planner = Planner(project, self._model, ask=self._ask, report=self._terminal.message)
        path = options.out

        def name_after_file(proposed: str) -> str:
            nonlocal path
            if options.run and not options.out:
                stem = failure.file.stem if failure and failure.file else proposed
                path = _unused_path(project.folder_for("flows"), stem)
            return path.stem if path else proposed

        with self._drafting(planner):
            draft = planner.plan(options.request, failure=failure, inputs=inputs, rename=name_after_file)
            if path:
                may_replace = options.force and bool(options.out)
                (self._saved_file,) = scaffold(project, {path: draft.text}, force=may_replace)
        return draft, path

    @contextmanager
    def _drafting(self, planner: Planner) -> Iterator[None]:
        """Note the planner's last draft and show its cost. Whatever stops the block, that draft is shown."""
        self._saved_file = None
        try:
            yield
        except (skillpin.SkillpinError, KeyboardInterrupt):
            if planner.last_draft:
                self._terminal.message(f"The last draft:\n{planner.last_draft.text}")
            raise
        finally:
            self._last_draft = planner.last_draft
            if planner.last_draft:
                self._faults += planner.last_draft.faults
            self._show_usage()

    def _show_draft(self, draft: Draft, options: PlanOptions, failure: Failure | None) -> None:
        """Show the draft, how it differs from the flow that failed, its faults, and where it is saved."""
        # With --run the result is the run's outputs, so all else is a message.
        show = self._terminal.message if options.run else self._terminal.result
        if options.run or not self._saved_file:
            show(draft.text.removesuffix("\n"))
        if failure:
            changes = failure.diff(draft.text)
            if changes:
                self._terminal.message(changes)
            self._faults += failure.warnings()
        self._terminal.show_faults(self._faults)
        if self._saved_file:
            show(f"saved {self._saved_file}")

    def _show_outcome(self, outcome: Outcome) -> None:
        """Show how a run ended. Of one that is about to be repaired, show only the error, and no advice to resume."""
        run = outcome.run
        is_repairable = run and run.status == "failed" and not _was_refused_by_a_person(run)
        if run and run.error and is_repairable and len(self._repairs) < self._max_repairs:
            self._terminal.message(format_error(run.error, run), colour="yellow")
        else:
            show_outcome(self._terminal, outcome)

    def _show_usage(self) -> None:
        tokens = self._model.tokens
        total = pluralize(tokens["input"] + tokens["output"], "token")
        text = f"Planning has used {total} ({tokens['input']:,} in, {tokens['output']:,} out)"
        if self._model.cost is not None:
            text += f", at a cost of {self._model.cost:.4f}"
        self._terminal.message(f"{text}.")

    def _ask_for_missing_inputs(self, flow: skillpin.Flow, inputs: dict[str, Any]) -> None:
        """Ask for each required input that `inputs` lacks, and add it."""
        for name in flow.inputs.required:
            if name in inputs:
                continue
            typed = self._ask(f"Input {name}, {flow.inputs.describe(name)}:")
            if not typed:
                hint = f"{self._how_to_run()} -i {name}=VALUE"
                raise skillpin.CheckError(skillpin.Fault("missing-input", f'input "{name}" is missing', hint))
            inputs[name] = convert(typed, partial(flow.inputs.accepts, name), f'input "{name}"')

    def _confirm_run(self, project: skillpin.Project, inputs: dict[str, Any]) -> None:
        """Show the inputs, and raise `CheckError` unless the user agrees to the run."""
        if inputs:
            self._terminal.message(f"Inputs: {shorten(compact_json(project.mask(inputs)), 2000)}")
        if not self._confirm("Run it?"):
            fault = skillpin.Fault("not-confirmed", "the flow is not run without a yes", self._how_to_run())
            raise skillpin.CheckError(fault)

    def _how_to_run(self) -> str:
        return f"The flow is saved. To run it: skillpin run {shlex.quote(self._saved_file or '')}"

    def _confirm(self, question: str) -> bool:
        return self._ask(f"{question} [y/N]").lower() in ("y", "yes")

    def _ask(self, question: str) -> str:
        """Show a question, and return the next line of stdin, or "" at its end."""
        self._terminal.message(" ".join(question.split()), colour="cyan")
        if not sys.stdin:
            return ""
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        return sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip()


def _was_refused_by_a_person(run: skillpin.Run) -> bool:
    """Tell whether any step has failed for want of a yes, be that the run's own error or not."""
    errors = [run.error, *(step.get("error") for step in run.steps.values())]
    return any(error and error["code"] in _PERSONS_DECISIONS for error in errors)


def _require_unedited(path: Path, flow: Json) -> None:
    """Raise `CheckError` if a flow's file no longer holds the flow that ran, since a repair would undo the edit."""
    with suppress(OSError):  # If it is gone, nothing is lost.
        if skillpin.load_yaml(path.read_bytes(), str(path)) != flow:
            message = "the flow has been edited since its run began, so the repair is not saved"
            hint = "Go on with your edit by `skillpin resume RUN --latest`."
            raise skillpin.CheckError(skillpin.Fault("exists", message, hint, str(path)))


def _inputs_to_reuse(failure: Failure | None, flow: skillpin.Flow) -> dict[str, Any]:
    """Return those inputs of the failed run that the repair still has."""
    if not failure or not failure.run.inputs:
        return {}
    return {name: value for name, value in failure.run.inputs.items() if name in flow.inputs.names}


def _unused_path(folder: Path, stem: str) -> Path:
    """Return the first of `stem.yaml`, `stem-2.yaml` and so on that does not exist."""
    path = folder / f"{stem}.yaml"
    numbers = itertools.count(2)
    while os.path.lexists(path):
        path = folder / f"{stem}-{next(numbers)}.yaml"
    return path
