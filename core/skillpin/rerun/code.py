"""Says whether all the code that a step can reach is the same as in the earlier run."""

from skillpin.flows.flow import Flow
from skillpin.flows.plan import BoundSkill
from skillpin.journal.rows import StepRow
from skillpin.records import Json
from skillpin.versions.recorded_code import RecordedCode


class CodeChanges:
    """Compares the skills of a flow with those of an earlier run's program. A change is given in words."""

    def __init__(self, flow: Flow, program: Json) -> None:
        self._recorded = RecordedCode(flow.registry, program)
        self._lock = program["lock"]
        self._facts = program.get("skills", {})
        self._below: dict[BoundSkill, str | None] = {}

    def own(self, row: StepRow, bound: BoundSkill) -> str | None:
        """Return how a skill's own code differs from that of a recorded step."""
        if row.uses.partition("@")[0] != bound.skill.pin.name:
            return f"it used {row.uses}"
        return self._change(row.uses, row.digest, bound)

    def below(self, bound: BoundSkill) -> str | None:
        """Return how the code of any other skill that this one can reach differs."""
        if bound not in self._below:
            changes = (self._of_pin(other) for other in bound.reachable if other is not bound)
            self._below[bound] = next(filter(None, changes), None)
        return self._below[bound]

    def of_pin(self, bound: BoundSkill) -> str | None:
        """Return how a skill, or any that it can reach, differs from the same pin in the earlier run."""
        return self._of_pin(bound) or self.below(bound)

    def is_known(self, row: StepRow) -> bool:
        """Return whether the program names the code of a recorded step. After `resume --latest` it may not."""
        return row.uses.startswith("std/") or row.digest in self._lock["snapshots"]

    def _of_pin(self, bound: BoundSkill) -> str | None:
        digest = bound.skill.pack.digest
        if f"{digest} {bound.pin}" not in self._facts:
            if bound.pin not in self._lock["pins"]:
                return f"it can reach {bound.pin}, which it could not before"
            digest = self._lock["pins"][bound.pin]["digest"] or digest
        change = self._change(bound.pin, digest, bound)
        return change and f"it can reach {bound.pin}, and {change}"

    def _change(self, uses: str, digest: str, bound: BoundSkill) -> str | None:
        """Return how a skill differs from a recorded one. What a fake gave or took must not pass for the real thing."""
        if self._facts.get(f"{digest} {uses}", {}).get("lent") != bound.lent_classes:
            return "the resources that are lent to it changed"
        return self._recorded.judge(uses, digest, bound).change
