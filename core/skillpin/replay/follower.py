"""Takes one case through the scheduler, and decides for each step whether it runs or takes its recorded result.

| The stronger of its old and its new effects | The step |
|---|---|
| `none` | Runs |
| `reads` | Runs only if its code or its inputs have changed |
| `writes` or `undeclared` | Never runs |
"""

from collections.abc import Awaitable
from dataclasses import replace
from typing import NamedTuple, NoReturn

from pydantic_core import to_json

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.approvals import approve_skill
from skillpin.execution.attempts import StepExecution
from skillpin.execution.executor import LocalClock
from skillpin.execution.ports import Executor, Frame, Ports
from skillpin.execution.rejected import prefix_of
from skillpin.execution.scheduler import Scheduler
from skillpin.execution.steps import STEP_ENDINGS
from skillpin.expressions.templates import Constant, Scope, Template, names_read
from skillpin.file_store.run_files import TrialFiles
from skillpin.flows.plan import BoundSkill, Plan, PlannedStep
from skillpin.masking.secrets import Secrets
from skillpin.packs.controls import Policy
from skillpin.packs.effects import Effects, may_write, strongest
from skillpin.records import Json, StepError, StepRecord, error_record
from skillpin.replay import defaults, order, stand_ins
from skillpin.replay.findings import Findings, name_of
from skillpin.replay.matching import Matcher
from skillpin.replay.recorder import ReplayRecorder
from skillpin.replay.recording import (
    CALL,
    Outcome,
    Recording,
    is_finished_call,
    is_finished_step,
    last_generation,
    own_outcome,
    skill_name,
    was_cut_off,
)
from skillpin.state import Error, QuestionText
from skillpin.values import fingerprint, is_same

# These errors come of the moment and not of the inputs, so the same code need not give them again.
_ACCIDENTS = ("timeout", "crashed", "breaker-open", "budget", "engine-error")
_CLOCK = LocalClock()


class _Step(NamedTuple):
    """A step that is about to be executed, and the recorded one that it stands for.

    Attributes:
        change: How its own code has changed, or None.
        effects: The stronger of its old and its new effects.
    """

    planned: PlannedStep
    scope: Scope
    record: StepRecord
    frame: Frame
    recorded: StepRecord
    change: str | None
    effects: Effects


class Follower:
    """The scheduler's `Replay` for one case. To end the case, a step pauses: nothing that depends on it can then run.

    Args:
        root: The path of the recorded call that is the case, or "" if the case is a whole run.
    """

    def __init__(
        self,
        recording: Recording,
        root: str,
        findings: Findings,
        *,
        executor: Executor,
        secrets: Secrets,
        files: TrialFiles,
    ) -> None:
        self._recording = recording
        self._program = recording.program
        self._findings = findings
        self._matcher = Matcher(recording, root)
        self._stood_in: set[str] = set()
        self._changed_functions: set[str] = set()
        self._has_ended = False
        ports = Ports(
            run_id=recording.run.id,  # So that ids and idempotency keys in inputs are the recorded ones.
            started_at=recording.started_at,
            clock=_CLOCK,
            executor=executor,
            recorder=ReplayRecorder(recording, self._end_unanswered),
            secrets=secrets,
            caller=recording.caller,
            flow=recording.run.flow,
            is_trial=True,
            replay=self,
            files=files,
        )
        self._scheduler = Scheduler(ports)
        self._steps = self._scheduler.steps

    # The two sorts of case

    async def replay_run(self, plan: Plan, inputs: Json, old: Outcome) -> None:
        """Run a flow on a recorded run's inputs, and compare."""
        try:
            new = Outcome(await self._scheduler.run_flow(plan, inputs, Frame("", 1, depth=0, warnings=[]), {}), None)
        except SkillError as error:
            new = Outcome(None, error_record(error, None, self._steps.ports.secrets))
        except Paused:
            return
        if not self._has_ended:
            self._findings.compare_outcomes("", "", old, new)
        if old.error or not new.error:
            self._find_missing_writes("")

    async def replay_call(self, recorded: StepRecord, bound: BoundSkill, policy: Policy) -> None:
        """Make a recorded call on this skill, and compare. It starts at its last attempt, whose result is recorded."""
        path = recorded.path
        frame = Frame("", 1, depth=path.count("."), warnings=[])
        constants: dict[str, Template] = {
            name: Constant(bound.skill.node, value) for name, value in self._inputs_given(recorded, bound).items()
        }
        record = _before_last_attempt(recorded, bound)
        try:
            await self.execute(PlannedStep.alone(bound, constants, policy), {}, record, frame, recorded)
        except STEP_ENDINGS as problem:
            await self._steps.end(record, frame, problem)
        if record.status == "paused" or path in self._stood_in:
            return

        old, new = own_outcome(recorded), Outcome(record.value, record.error)
        if old.error and old.error["code"] in stand_ins.REJECTED_CODES and not new.error:
            self._findings.doubt(f"a check rejected the result of {self._matcher.subject(path)}, which was not kept")
        elif not self._has_ended and to_json(old) != to_json(new):  # That is the quick test, for most are the same.
            self._findings.compare_outcomes(path, self._matcher.place(path), old, new)
        if path in self._recording.parents and (old.error or not new.error):
            self._find_missing_writes(prefix_of(path, last_generation(recorded)))

    # The scheduler's port

    def order(self, plan: Plan, prefix: str) -> Plan:
        """Return the plan of a flow, so that a failure stops what it stopped then."""
        return order.in_recorded_order(plan, prefix, self._recording)

    def starts_despite(self, error: Error, path: str) -> bool:
        """Return whether a step starts although its flow has failed."""
        return order.starts_despite(error, path, self._recording)

    def items_begun(self, path: str) -> int:
        """Return how many items of a loop begin whatever fails."""
        return order.items_begun(path, self._recording)

    def path_of_call(self, path: str, bound: BoundSkill, inputs: Json) -> str:
        """Return the path of the recorded call that a call stands for."""
        return self._matcher.path_of_call(path, bound, inputs)

    async def execute(
        self, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame, recorded: StepRecord | None = None
    ) -> None:
        """Give a step its result: by running it, or from the record. Pass `recorded` if it has been read already."""
        bound = planned.call.bound
        row = self._matcher.take(record.path, bound)
        if row and was_cut_off(row):
            self._findings.doubt(f"{self._matcher.subject(record.path)} was cut off in the recorded run")
            self._end()
        if not row or not is_finished_call(row):
            await self._execute_new(planned, scope, record, frame)
            return

        recorded = recorded or self._recording.step(row)
        change, old_effects = self._program.code.judge(recorded.uses, recorded.digest, bound)
        was_at_most_once = "starts" in recorded.state_or_empty
        effects = strongest([planned.effects, "writes" if was_at_most_once else old_effects])
        if change:
            self._findings.has_other_code = True
            self._findings.has_other_data |= bool(bound.plan)
            if not bound.skill.is_flow:  # A flow's code also changes when only its pins move.
                self._changed_functions.add(record.path)
        if bound.plan and recorded.attempts > 1:
            self._findings.retried_flow = self._matcher.subject(record.path)
        step = _Step(planned, scope, record, frame, recorded, change, effects)
        if self._must_stand_in(step):
            await self._stand_in(step)
        else:
            await self._run(step)

    def result_of_step(self, path: str, effects: Effects) -> Json | None:
        """Return the recorded outputs of a `ctx.step`, or None if it is to run. What its function reads is unknown."""
        findings, subject = self._findings, self._matcher.subject(path)
        row = self._matcher.take_step(path)
        if row and was_cut_off(row):
            findings.doubt(f"{subject} was cut off in the recorded run")
            self._end()
        recorded = self._recording.step(row) if row else None
        if recorded:
            effects = strongest([effects, recorded.state_or_empty.get("effects", "undeclared")])
        has_other_code = path.rpartition(".")[0] in self._changed_functions
        if not may_write(effects):
            if effects == "none" or not recorded or has_other_code or findings.has_other_data:
                if effects == "reads":
                    findings.note_fresh_read(subject)
                return None
        elif not recorded:
            reason = f"{subject} may write and has no record to stand in, so the case ends there"
            findings.add_unrecorded(self._matcher.place(path), {}, reason)
            self._end()
        else:
            reason = f"{subject} may write and so cannot be tried, and its code or what it is given may have changed"
            remedy = '. If it changes nothing, give it `effects="reads"`' if effects == "undeclared" else ""
            findings.doubt(reason + remedy, only_if_other_data=not has_other_code)
        if recorded.error:
            raise StepError(recorded.error)
        outputs: Json = recorded.value
        return outputs

    # Steps that run

    async def _execute_new(self, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame) -> None:
        """Run a step that has no record, or end the case if it may not run."""
        _, inputs = StepExecution(self._steps, planned, scope, record, frame).prepare_round()
        await approve_skill(self._steps.ports, planned, record)  # A no is why it may have no record.
        subject = self._matcher.subject(record.path)
        if may_write(planned.effects) and not planned.call.bound.plan:
            reason = f"{subject} may write and has no record to stand in, so the case ends there"
            self._findings.add_unrecorded(self._matcher.place(record.path), inputs, reason)
            self._end()
        if planned.effects == "reads":
            self._findings.note_fresh_read(subject)
        await self._execute_really(planned, scope, record, frame)

    async def _run(self, step: _Step) -> None:
        """Run a step that has a record, and note whether it is the first to give another result."""
        record, recorded = step.record, step.recorded
        if step.effects == "reads":
            self._findings.note_fresh_read(self._matcher.subject(record.path))
        try:
            await self._execute_really(step.planned, step.scope, record, step.frame)
        except SkillError as error:
            if name_of(recorded.error) != name_of(error_record(error, None, self._steps.ports.secrets)):
                self._note_other_result(step)
            raise
        except Paused:  # The case has ended below it.
            if step.change:
                self._note_other_result(step)
            raise
        if record.value != recorded.value or (step.change and self._findings.differs_below(record.path)):
            self._note_other_result(step)

    def _execute_really(self, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame) -> Awaitable[None]:
        """Run a step's real implementation. Every step that does so comes through here."""
        assert planned.call.bound.plan or not may_write(planned.effects)
        retry = planned.policy.retry
        if planned.call.bound.plan and planned.policy.at_most_once:  # Its own steps stand in, so nobody need be asked.
            planned = replace(planned, policy=replace(planned.policy, at_most_once=False))
        if retry and retry.attempts > 1 and planned.effects != "reads":  # It has nothing to wait for.
            planned = replace(planned, policy=replace(planned.policy, retry=replace(retry, max_backoff=0)))
        return StepExecution(self._steps, planned, scope, record, frame).run()

    def _note_other_result(self, step: _Step) -> None:
        findings = self._findings
        subject = self._matcher.subject(step.record.path)
        if not findings.cause and step.change:
            is_the_case = not self._matcher.place(step.record.path)
            findings.cause = step.change if is_the_case else f"it begins at {subject}, where {step.change}"
        elif not findings.cause and not findings.has_changed and step.effects == "none":
            findings.cause = f"{subject} gave another result on the same code, so it may not have the effects `none`"
        findings.has_other_data = True
        findings.has_suspect |= bool(step.change)

    # Steps that take their recorded result

    def _must_stand_in(self, step: _Step) -> bool:
        """Decide whether a step takes its recorded result. For one that may write, compare its inputs."""
        planned, recorded, path = step.planned, step.recorded, step.record.path
        bound = planned.call.bound
        error = own_outcome(recorded).error if recorded.status != "succeeded" else None
        was_accident = bool(error and error["code"] in _ACCIDENTS)
        is_stale = planned.step.always and path in self._recording.stale_steps
        if step.effects == "none" and not was_accident and not is_stale:
            return False

        old, new = self._inputs_to_compare(step)
        has_same_inputs = is_same(old, new)
        subject = self._matcher.subject(path)
        if is_stale and not has_same_inputs:
            self._findings.doubt(f"{subject} ran while its flow was failing, on results that were not kept")
            return True
        if may_write(step.effects):
            self._findings.compare(path, self._matcher.place(path), "inputs", old, new)
        if bound.plan:  # A flow has no code that could write. Its steps are judged one by one.
            if was_accident:
                self._findings.doubt(f"{subject} failed with [{name_of(error)}] in the recorded run")
            return was_accident
        if may_write(step.effects):
            if step.change:
                self._findings.doubt(_why_unjudged(subject, step))
            return True
        return has_same_inputs and not step.change and (step.effects == "reads" or was_accident)

    def _inputs_to_compare(self, step: _Step) -> tuple[Json, Json]:
        """Return the recorded inputs and today's, without those that cannot be compared."""
        planned, old = step.planned, step.recorded.given
        _, new = StepExecution(self._steps, planned, step.scope, step.record, step.frame).prepare_round()
        written = planned.call.use.inputs
        left_aside = [name for name in new if name not in old and name not in written]  # New, with a default.
        if planned.step.repeat and step.recorded.state_or_empty.get("round"):  # The record has the last round's.
            left_aside += [name for name, template in written.items() if "previous" in names_read(template)]
        return defaults.without(old, left_aside), defaults.without(new, left_aside)

    async def _stand_in(self, step: _Step) -> None:
        planned, record, recorded = step.planned, step.record, step.recorded
        self._stood_in.add(record.path)
        if step.change and not stand_ins.fits_contract(planned, recorded, self._steps):
            self._end()
        unrecorded = stand_ins.what_is_unrecorded(planned, recorded)
        try:
            if unrecorded:
                reason = f"{self._matcher.subject(record.path)} does not run, and the record lacks {unrecorded}"
                self._findings.doubt(reason, only_if_other_data=True)
                stand_ins.copy_result(record, recorded)
            else:
                await stand_ins.run_on_record(self._steps, planned, step.scope, record, step.frame, recorded=recorded)
        except SkillError:
            await self._replay_calls_of(step)
            raise
        await self._replay_calls_of(step)

    async def _replay_calls_of(self, step: _Step) -> None:
        """Replay the recorded calls of a step that has not run."""
        path, bound = step.record.path, step.planned.call.bound
        if bound.plan:
            self._matcher.take_all_below(path)
            return
        for row in filter(is_finished_step, self._recording.rows_below(f"{path}.")):
            if row.path.rpartition(".")[0] == path:
                self._matcher.take_step(row.path)
        callable_skills = [*bound.reaches(), *(call.bound for call in step.planned.calls())]
        for row in self._recording.calls_below(f"{path}."):
            if self._matcher.is_taken(row.path) or not is_finished_call(row):
                continue
            same_name = [other for other in callable_skills if other.skill.pin.name == skill_name(row.uses)]
            same_pin = [other for other in same_name if other.pin == row.uses]
            for called in (same_pin or same_name)[:1]:
                await self.replay_call(self._recording.step(row), called, called.policy)

    # What else differs

    def _inputs_given(self, recorded: StepRecord, bound: BoundSkill) -> Json:
        """Return the inputs of a recorded call, without the defaults that have changed since."""
        inputs: Json = recorded.given
        old_defaults = self._program.defaults_of(recorded.uses)
        outdated = defaults.outdated_defaults(inputs, old_defaults, bound.skill.inputs) if old_defaults else []
        if not outdated or fingerprint([recorded.uses, inputs]) in recorded.path:  # That shows that all were given.
            return inputs
        written = self._program.written_inputs(recorded.path.partition("[")[0]) if "." not in recorded.path else []
        left_out = [name for name in outdated if name not in written]
        for name in left_out:
            self._findings.note(defaults.left_out_note(name))
        return defaults.without(inputs, left_out)

    def _find_missing_writes(self, prefix: str) -> None:
        """Note each recorded write under a prefix that the replay has not come to."""
        if self._has_ended:
            return
        for row in self._matcher.left_over(prefix):
            call = CALL.search(row.path)
            if call and call[1] != "call" and call.start() == len(prefix):  # It is the enclosing step's affair.
                self._matcher.take_all_below(row.path)
                continue
            recorded = self._recording.step(row)
            of_step = recorded.state_or_empty.get("effects")
            writes = may_write(of_step or self._program.code.effects_of(row.uses, row.digest))
            is_of_failed_attempt = not self._findings.has_changed and self._recording.was_retried_above(row.path)
            if (writes or "starts" in recorded.state_or_empty) and not is_of_failed_attempt:
                self._findings.add_missing(row.path, self._matcher.place(row.path), recorded.given)

    def _end_unanswered(self, path: str, question: QuestionText) -> NoReturn:
        reason = f"{self._matcher.subject(path)} asks what was never answered, so the case ends there"
        self._findings.add_unrecorded(self._matcher.place(path), question["question"], reason)
        self._end()

    def _end(self) -> NoReturn:
        self._has_ended = True
        raise Paused


def _before_last_attempt(recorded: StepRecord, bound: BoundSkill) -> StepRecord:
    """Return a record of this skill, in the state that the recorded step had before its last attempt."""
    record = StepRecord(recorded.path, bound.pin, bound.skill.pack.digest, started=recorded.started)
    if recorded.attempts > 1:
        state = recorded.state_or_empty
        record.attempts = recorded.attempts - 1
        before = [attempt["error"] for attempt in state.get("tries", ()) if attempt["attempt"] == record.attempts]
        record.set_state(closed=record.attempts, base=record.attempts, take=last_generation(recorded))
        record.set_state(round=state.get("round", 0), feedback=before[-1]["message"] if before and before[-1] else None)
    return record


def _why_unjudged(subject: str, step: _Step) -> str:
    """Say why a step whose code has changed cannot be tried."""
    if step.effects == "writes":
        return f"{subject} writes and so cannot be tried, and {step.change}"
    name = step.planned.call.bound.skill.pin.name
    cause = f"{subject} cannot be tried, since a version of it declares no effects, and {step.change}"
    return f"{cause}. If it has no side effect, put `effects: {{{name}: none}}` in skillpin.yaml"
