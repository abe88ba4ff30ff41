"""Picks the recorded cases of a flow or a pin, replays them side by side, and reports."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skillpin.errors import CheckError
from skillpin.execution.blocking import run_blocking
from skillpin.execution.executor import LocalExecutor
from skillpin.execution.inputs import validate_run_inputs
from skillpin.execution.runner import Runner
from skillpin.execution.task_pool import WorkerPool
from skillpin.faults import Fault, shown_path
from skillpin.file_store.run_files import TrialFiles
from skillpin.flows.definition import DEFAULT_CONCURRENCY
from skillpin.flows.flow import Flow
from skillpin.journal.rows import RunRow
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Json
from skillpin.replay import data_set, defaults, sampling
from skillpin.replay.findings import STATUSES, Case, Findings
from skillpin.replay.follower import Follower
from skillpin.replay.programs import RecordedProgram
from skillpin.replay.recording import Outcome, Recording, own_outcome, skill_name
from skillpin.replay.targets import Target
from skillpin.versions.report import Report
from skillpin.workspace.workspace import StrPath, Workspace

DEFAULT_LIMIT = 200
_CASES_PER_TURN = 50  # Cases that never wait let the event loop go on after so many.


@dataclass(frozen=True)
class Options:
    """How to replay.

    Attributes:
        since: The start of the period, in seconds since 1970.
        limit: The most cases.
        ignore: The paths whose differences do not count.
        save: A file to write the cases to.
        on_progress: Is given how many cases are done, and how many there are.
    """

    since: float = 0
    limit: int = DEFAULT_LIMIT
    ignore: Sequence[str] = ()
    save: StrPath | None = None
    on_progress: Callable[[int, int], object] | None = None

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise CheckError(Fault("bad-value", f"a limit of {self.limit} leaves no case to replay", "Give 1 or more."))
        if self.save:
            data_set.check_target(Path(self.save))
        if isinstance(self.ignore, str):
            object.__setattr__(self, "ignore", [self.ignore])


class _Job(NamedTuple):
    """A case that is to be replayed. `root` is the path of its call, or "" for a whole run."""

    number: int
    recording: Recording
    root: str


class Replayer:
    """Replays the cases of one target. It only reads the journal. The recorded code is sought in `workspace`."""

    def __init__(self, target: Target, options: Options, runner: Runner, workspace: Workspace) -> None:
        self._target = target
        self._flow = target.flow
        self._options = options
        self._journal = runner.journal.storage
        self._registry = workspace.registry
        self._root = workspace.root
        self._secrets = runner.secrets
        self._file_store = runner.journal.files
        self._executor = LocalExecutor(has_breakers=False)  # The limits of real runs are not a replay's to use up.
        self._programs: dict[str, RecordedProgram] = {}
        self._cases: dict[int, Case] = {}
        self._examples: dict[int, Json] = {}
        self._total = 0

    async def run(self) -> Report:
        """Replay, and return the report. Raises `CheckError` if the cases cannot be saved."""
        picks = await asyncio.to_thread(self._pick)
        self._total = sum(len(pick.paths) or 1 for pick in picks)
        self._secrets.watch_logging()
        self._report_progress()
        jobs = self._jobs(picks)
        concurrency = DEFAULT_CONCURRENCY if self._target.pin else self._flow.plan.definition.concurrency
        try:
            await WorkerPool(lambda: self._work(jobs), concurrency).run(self._total)
        finally:
            self._executor.close()
        if self._options.save and self._examples:
            examples = (
                data_set.with_other_writes(example, self._flow) for _, example in sorted(self._examples.items())
            )
            await asyncio.to_thread(
                data_set.save_files, self._examples.values(), Path(self._options.save), self._file_store
            )
            data_set.save(map(self._secrets.mask, examples), Path(self._options.save))
        return self._report()

    def _pick(self) -> list[sampling.Pick]:
        pin, since, limit = self._target.pin, self._options.since, self._options.limit
        if not pin:
            return sampling.pick_runs(self._journal, self._flow.name, self._is_own, since=since, limit=limit)
        for program_hash, content in retry_blocking(self._journal.find_programs, f'"{pin}').items():
            program = RecordedProgram(content, self._registry)
            if any(pin in (reached, skill_name(reached)) for reached in program.pins):
                self._programs[program_hash] = program
        flows = {program.flow_name for program in self._programs.values()}
        programs = self._programs.keys()
        return sampling.pick_calls(self._journal, pin, flows=flows, programs=programs, since=since, limit=limit)

    def _is_own(self, run: RunRow) -> bool:
        """Return whether a run is not that of another file in the project, whose flow has the same name."""
        program = self._program(run.program)
        file = program.file if program else None
        if not file or not self._flow.path or file == self._flow.path:
            return True
        return not (file.is_relative_to(self._root) and file.is_file()) or file.samefile(self._flow.path)

    def _jobs(self, picks: list[sampling.Pick]) -> Iterator[_Job]:
        """Yield the cases. A run is read when its first case is taken, so only those under way are in memory."""
        number = 0
        for run, paths in picks:
            whole = run if paths else retry_blocking(self._journal.get_run, run.id)
            program = self._program(run.program)
            if not whole or not program:  # `gc` has dropped it meanwhile.
                continue
            recording = Recording(self._journal, whole, program)
            for root in paths or [""]:
                number += 1
                yield _Job(number, recording, root)

    def _program(self, program_hash: str) -> RecordedProgram | None:
        if program_hash not in self._programs and (content := retry_blocking(self._journal.get_program, program_hash)):
            self._programs[program_hash] = RecordedProgram(content, self._registry)
        return self._programs.get(program_hash)

    async def _work(self, jobs: Iterator[_Job]) -> None:
        for job in jobs:
            findings = Findings(self._options.ignore)
            if flaw := _flaw_of(job):
                findings.doubt(flaw)
            elif job.root:
                await self._replay_call(job, findings)
            else:
                await self._replay_run(job, findings)
            if self._target.doubt:
                findings.doubt(self._target.doubt)
            self._cases[job.number] = findings.case(job.recording.run.id, job.root or None)
            self._report_progress()
            if job.number % _CASES_PER_TURN == 0:
                await asyncio.sleep(0)

    async def _replay_call(self, job: _Job, findings: Findings) -> None:
        recording = job.recording
        plan = self._flow.with_arms(recording.program.arms).plan
        row = recording.row(job.root)
        assert row and plan.sole
        recorded = recording.step(row)
        if self._options.save:
            self._examples[job.number] = data_set.example_of(recording, job.root, recorded.given, own_outcome(recorded))
        planned = plan.steps[plan.sole]
        await self._follower(job, findings).replay_call(recorded, planned.call.bound, planned.policy)

    async def _replay_run(self, job: _Job, findings: Findings) -> None:
        recording, run = job.recording, job.recording.run
        flow = self._flow.with_arms(recording.program.arms)
        given = recording.value(run.inputs)
        old = Outcome(recording.value(run.outputs), recording.value(run.error))
        if old.error and old.error["code"] == "timeout" and not old.error["step"]:
            findings.doubt("the recorded run was cut off by its timeout")
            return
        if self._options.save:
            self._examples[job.number] = data_set.example_of(recording, "", given, old)

        left_out = defaults.outdated_defaults(given, recording.program.flow_defaults, flow.inputs)
        for name in left_out:
            findings.note(defaults.left_out_note(name))
        try:
            inputs, _ = validate_run_inputs(flow, defaults.without(given, left_out))
        except CheckError as error:
            findings.fail(f"its inputs are now refused: {error.faults[0].message}")
            return
        findings.has_other_data = findings.has_suspect = not recording.program.has_text_of(flow)
        await self._follower(job, findings).replay_run(flow.plan, inputs, old)
        if run.folder not in ("", os.getcwd()):
            findings.note_other_folder(run.folder)

    def _follower(self, job: _Job, findings: Findings) -> Follower:
        files = TrialFiles(self._file_store)
        return Follower(job.recording, job.root, findings, executor=self._executor, secrets=self._secrets, files=files)

    def _report_progress(self) -> None:
        if self._options.on_progress:
            self._options.on_progress(len(self._cases), self._total)

    def _report(self) -> Report:
        cases = [self._cases[number] for number in sorted(self._cases)]
        counts: dict[str, int] = {status: sum(case["status"] == status for case in cases) for status in STATUSES}
        name = self._target.pin or shown_path(self._flow.path or self._flow.name)
        data = {"target": name, "code": _describe_code(self._flow), **counts, "cases": self._secrets.mask(cases)}
        faults = [*self._target.faults, *self._untried_canaries()]
        if counts["skipped"] == len(cases):
            faults.append(_nothing_replayed(name, is_pin=bool(self._target.pin), skipped=len(cases)))
        return Report(data, faults)

    def _untried_canaries(self) -> Iterator[Fault]:
        """Warn of each canary that no case has taken. A case takes the arms that its recorded run took."""
        taken = {name for program in self._programs.values() for name in program.arms}
        for canary in self._flow.canaries:
            if canary.name not in taken:
                message = f"no recorded run took the canary {canary.canary.pin}, so it was not tried"
                hint = f"Try it with `skillpin replay {canary.stable.pin} --with {canary.canary.pin}`."
                yield Fault("not-replayed", message, hint, severity="warning")


def replay_blocking(options: Options, runner: Runner, workspace: Workspace, flow: Flow) -> Report:
    """Replay the recorded runs of a flow file on this version of it, and wait for the report."""
    return run_blocking(Replayer(Target(flow, None, []), options, runner, workspace).run())


def _flaw_of(job: _Job) -> str | None:
    """Say why the record of a case cannot be replayed, if it cannot."""
    recording = job.recording
    if not job.root:
        return next(filter(None, map(recording.flaw_of, recording.rows_below(""))), None)
    own = recording.row(job.root)
    if not own:
        return "it is no longer in the journal"
    if job.root not in recording.parents:
        return recording.flaw_of(own)
    return next(filter(None, map(recording.flaw_of, [own, *recording.rows_below(f"{job.root}.")])), None)


def _describe_code(flow: Flow) -> list[Json]:
    """Describe the pins that were tried, each with its pack's version and digest."""
    skills = [skill for skill in flow.resolved if skill.pack.name != "std"]
    return [
        {"pin": str(skill.pin), "pack_version": skill.pack.version, "digest": skill.pack.digest} for skill in skills
    ]


def _nothing_replayed(name: str, *, is_pin: bool, skipped: int) -> Fault:
    if skipped:
        return Fault("nothing-replayed", f"no case of {name} could be judged", "The report says why each was skipped.")
    what = "finished call" if is_pin else "finished run"
    hint = "Run it first, or give a longer period. `skillpin runs` lists what is recorded."
    return Fault("nothing-replayed", f"the journal has no {what} of {name} in that period", hint)
