"""Takes a plan from its questions to its file and its run, with a person at hand or at the end of a pipe."""

import itertools
import os
import shlex
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import skillpin
from skillpin_plugins.authoring.scaffolds import scaffold
from skillpin_plugins.planner.drafting import Draft, Planner
from skillpin_plugins.planner.failure import Failure, read_failure
from skillpin_plugins.planner.model import Adviser, clip, compact
from skillpin_plugins.sdk.foreground import Foreground, go_back, report
from skillpin_plugins.sdk.inputs import read_inputs
from skillpin_plugins.sdk.logs import LogFormat
from skillpin_plugins.sdk.terminal import Terminal, pluralize
from skillpin_plugins.sdk.typed_values import convert

_MOST_OFFERS = 3  # `yes | skillpin plan --run` must end.


@dataclass(frozen=True)
class Wishes:
    """The arguments of `plan`."""

    request: str
    failed: str | None
    out: Path | None = None
    force: bool = False
    run: bool = True
    yes: bool = False
    pairs: list[str] | None = None
    inputs: str | None = None


class Desk:
    def __init__(self, terminal: Terminal, model: str) -> None:
        with terminal.open_project() as project:
            self._root = project.root
            self._adviser = Adviser(project.settings, model)
        self._terminal = terminal
        self._faults: list[skillpin.Fault] = []
        self._draft: Draft | None = None
        self._file: str | None = None
        self._run: skillpin.Run | None = None

    def serve(self, wishes: Wishes) -> NoReturn:
        try:
            code = self._round(wishes)
            for _ in range(_MOST_OFFERS):
                if not self._run or self._run.status != "failed":
                    break
                if not self._agrees("Draft a repair?"):
                    self._terminal.message(f"To draft one later: skillpin plan --from {shlex.quote(self._run.id)}")
                    break
                code = self._round(Wishes(wishes.request, self._run.id))
        except skillpin.CheckError as error:
            self._faults += error.faults
            code = 1 if self._run else 2  # 2 says that nothing ran.
        except skillpin.SkillError as error:
            self._faults.append(skillpin.Fault(error.code, error.message, "See `models` in skillpin.yaml."))
            code = 1
        document = {
            "file": self._file,
            "text": self._draft and self._draft.text,
            "assumptions": self._draft.assumptions if self._draft else [],
            "tokens": self._adviser.tokens,
            "cost": self._adviser.cost,
            "run": self._run and self._run.to_json(),
        }
        self._terminal.finish(document, self._faults, exit_code=code)

    def _round(self, wishes: Wishes) -> int:
        """One plan, and its run. Gives the exit code."""
        terminal, foreground = self._terminal, Foreground(self._terminal, LogFormat.TEXT)
        with skillpin.Project(self._root, plugins=foreground.plugins, mask_all_logs=True) as project:
            failure = read_failure(project, wishes.failed) if wishes.failed else None
            # Before any token is spent, and before stdin is read for answers. No flow is there yet to convert them by.
            given = read_inputs(skillpin.Fields({"properties": {}, "required": []}), wishes.pairs, wishes.inputs)
            draft, path = self._plan(project, wishes, failure, given)
            if wishes.run or not path:
                (terminal.message if wishes.run else terminal.result)(draft.text.removesuffix("\n"))
            if failure and (changes := failure.changes(draft.text)):
                terminal.message(changes)
            self._faults += failure.warnings() if failure else []
            terminal.show_faults(self._faults)
            if path:
                (terminal.message if wishes.run else terminal.result)(f"saved {self._file}")
            if not path or not wishes.run:
                return 0
            flow, earlier = project.flow(path), (failure and failure.run.inputs) or {}
            inputs = {name: value for name, value in earlier.items() if name in flow.inputs.names}
            inputs |= given | read_inputs(flow.inputs, wishes.pairs, None)
            self._consent(project, flow, inputs, wishes.yes)
            if failure:
                go_back(terminal, failure.run, None)
            self._run, signalled = foreground.run(project, project.run(flow, inputs))
        return report(terminal, self._run, signalled)

    def _plan(
        self, project: skillpin.Project, wishes: Wishes, failure: Failure | None, given: dict[str, Any]
    ) -> tuple[Draft, Path | None]:
        """A sound draft, and its file if one is wished. Whatever stops it, the last draft is shown."""
        planner, path = Planner(project, self._adviser, self._ask, self._terminal.message), wishes.out

        def rename(name: str) -> str:
            nonlocal path
            if wishes.run and not wishes.out:
                path = _free_path(project.folder_for("flows"), failure.file.stem if failure and failure.file else name)
            return path.stem if path else name

        self._file = None
        try:
            draft = planner.plan(wishes.request, failure, given, rename)
            if path:
                (self._file,) = scaffold(project, {path: draft.text}, force=wishes.force and bool(wishes.out))
            return draft, path
        except (skillpin.SkillpinError, KeyboardInterrupt):
            if planner.last:
                self._terminal.message(f"The last draft:\n{planner.last.text}")
            raise
        finally:
            self._draft = planner.last
            self._faults += planner.last.faults if planner.last else []
            tokens, cost = self._adviser.tokens, self._adviser.cost
            used, price = pluralize(sum(tokens.values()), "token"), "" if cost is None else f", at a cost of {cost:.4f}"
            self._terminal.message(
                f"Planning has used {used} ({tokens['input']:,} in, {tokens['output']:,} out){price}."
            )

    def _consent(self, project: skillpin.Project, flow: skillpin.Flow, inputs: dict[str, Any], yes: bool) -> None:
        """Ask for what `inputs` lacks, and for a yes. With `yes` nothing is asked, and the run refuses a lack."""
        if yes:
            return
        later = f"The flow is saved. To run it: skillpin run {shlex.quote(self._file or '')}"
        for name in (name for name in flow.inputs.required if name not in inputs):
            if not (typed := self._ask(f"Input {name}, {flow.inputs.describe(name)}:")):
                hint = f"{later} -i {name}=VALUE"
                raise skillpin.CheckError(skillpin.Fault("missing-input", f'input "{name}" is missing', hint))
            inputs[name] = convert(typed, partial(flow.inputs.accepts, name), f'input "{name}"')
        if inputs:
            self._terminal.message(f"Inputs: {clip(compact(project.mask(inputs)), 2000)}")
        if not self._agrees("Run it?"):
            raise skillpin.CheckError(skillpin.Fault("not-confirmed", "the flow is not run without a yes", later))

    def _agrees(self, question: str) -> bool:
        return self._ask(f"{question} [y/N]").lower() in ("y", "yes")

    def _ask(self, question: str) -> str:
        """One line of stdin, or "" at its end."""
        self._terminal.message(" ".join(question.split()), colour="cyan")
        if not sys.stdin:
            return ""
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        return sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip()


def _free_path(folder: Path, name: str) -> Path:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(path for each in names if not os.path.lexists(path := folder / f"{each}.yaml"))
