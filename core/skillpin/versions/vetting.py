"""`upgrade --replay`: holds back each pin that is not shown to leave the results of a flow as they were."""

from collections.abc import Callable, Iterable
from pathlib import Path

from skillpin.faults import has_errors
from skillpin.flows.flow import Flow
from skillpin.pins import Pin
from skillpin.versions.proposals import Proposal, Proposer
from skillpin.versions.report import Report

# Replays the recorded runs of a flow on this version of it.
ReplayFlow = Callable[[Flow], Report]


class Vetter:
    """Finds the largest upgrade under which every flow that it touches gives the same results.

    Attributes:
        reports: For each flow, the replay that first held a pin back, or else the one that let its pins move.
        vetoes: The pins that are held back.
    """

    def __init__(self, proposer: Proposer, replay: ReplayFlow) -> None:
        self.reports: dict[Path, Report] = {}
        self.vetoes: dict[tuple[Path, Pin], str] = {}
        self._proposer = proposer
        self._replay = replay
        self._replays: dict[tuple[Path, frozenset[Pin]], Report] = {}  # By the pins that change.

    def vet(self) -> Proposal:
        """Return that upgrade. A pin that is held back for one flow may change what others get, so they are retried."""
        while True:
            proposal = self._proposer.propose(self.vetoes)
            if proposal.is_refused:
                return proposal
            found: dict[tuple[Path, Pin], str] = {}
            for path in proposal.flows:
                found |= {(path, pin): reason for pin, reason in self._culprits(proposal, path).items()}
            if found.keys() <= self.vetoes.keys():
                return proposal
            self.vetoes = found | self.vetoes

    def _culprits(self, proposal: Proposal, path: Path) -> dict[Pin, str]:
        """Return the pins to hold back in a flow, with the reason. If several change, each is tried alone."""
        report = self._replay_under(proposal, path)
        if not report:
            return {}
        if path not in self.reports or not objection(self.reports[path]):
            self.reports[path] = report
        reason = objection(report)
        if not reason:
            return {}
        pins = proposal.changing_pins(path)
        culprits = {}
        if len(pins) > 1 and report.data["cases"]:
            culprits = {pin: why for pin in pins if (why := self._objection_to(pin, path, among=pins))}
        return culprits or dict.fromkeys(pins, reason)

    def _objection_to(self, pin: Pin, path: Path, *, among: Iterable[Pin]) -> str | None:
        alone = self._proposer.propose(self.vetoes | {(path, other): "" for other in among if other != pin})
        report = None if alone.is_refused else self._replay_under(alone, path)
        return objection(report) if report else None

    def _replay_under(self, proposal: Proposal, path: Path) -> Report | None:
        """Replay a flow as the proposal leaves it. Return None if it is not changed, or could not run before either."""
        key = path, frozenset(proposal.changing_pins(path))
        if not key[1] or has_errors(proposal.flows[path].faults):
            return None
        if key not in self._replays:
            self._replays[key] = self._replay(proposal.promoted_flow(path))
        return self._replays[key]


def objection(report: Report) -> str | None:
    """Say why a replay is no evidence that the results stay the same, if it is not."""
    data = report.data
    flow, total = data["target"], len(data["cases"])
    if not total:
        return f"{flow} has no recorded run in that period, so there is nothing to replay"
    if changed := data["different"] + data["failed"]:
        return f"the replay of {flow} gives other results in {changed:,} of {total:,} runs"
    if data["skipped"]:
        return f"the replay of {flow} could not judge {data['skipped']:,} of {total:,} runs"
    return None
