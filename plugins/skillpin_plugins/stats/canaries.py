"""Sets the two arms of each of a project's canaries side by side."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.stats.alerts import Breach
from skillpin_plugins.stats.counting import Use
from skillpin_plugins.stats.figures import Figures

_GENERATION_OR_INDEX = re.compile(r"^\d+/|\[\d+\]$")


class _Arm(NamedTuple):
    """Some code at one step of one flow."""

    flow: str
    step: str
    uses: str
    digest: str


class Comparisons:
    """The canaries that the project's flows and `flow:` skills have now. `arms` has the two of each."""

    def __init__(self, project: skillpin.Project) -> None:
        self._canaries = list(dict.fromkeys(_find_canaries(project)))
        self.arms = sorted({arm for canary in self._canaries for arm in _arms_of(canary).values()})

    def arm_of(self, run: skillpin.Run, use: Use) -> _Arm | None:
        """Return the arm that a use of a skill belongs to, if any."""
        if not self.arms:
            return None
        above, _, name = use.path.rpartition(".")
        flow = run.steps[above]["uses"] if above in run.steps else run.flow
        arm = _Arm(flow, _GENERATION_OR_INDEX.sub("", name), use.pin, use.digest)
        return arm if arm in self.arms else None

    def breaches(self) -> Iterator[Breach]:
        """Yield an alert for each canary that has halted, however long ago."""
        for canary in self._canaries:
            if canary.is_halted:
                yield Breach(
                    kind="canary",
                    name=canary.uses,
                    figure="failed_runs",
                    value=len(canary.failed_runs),
                    threshold=canary.halt,
                    message=str(canary),
                )

    def to_json(self, by_arm: Mapping[tuple[str, ...], Figures]) -> list[dict[str, Any]]:
        """Return `canaries` of the report, with these figures."""
        return [
            {
                "flow": canary.flow,
                "step": canary.step,
                "share": canary.share,
                "halt": canary.halt,
                "failed_runs": list(canary.failed_runs),
                "halted": canary.is_halted,
                **{name: _arm_to_json(arm, by_arm.get(arm, Figures())) for name, arm in _arms_of(canary).items()},
            }
            for canary in self._canaries
        ]


def _arm_to_json(arm: _Arm, figures: Figures) -> dict[str, Any]:
    return {"uses": arm.uses, "digest": arm.digest, **figures.to_json()}


def _find_canaries(project: skillpin.Project) -> Iterator[skillpin.Canary]:
    """Yield the canaries of each flow, and of each skill that has been run alone."""
    pins = [name for name in project.run_names() if "/" in name and "@" in name]
    for target in (*map(str, project.flows()), *pins):
        flow = None
        with suppress(skillpin.CheckError):  # `check` reports a flow that cannot be read.
            flow = project.flow(target, check=False)
        if flow:
            yield from project.canaries(flow)


def _arms_of(canary: skillpin.Canary) -> dict[str, _Arm]:
    return {
        "stable": _Arm(canary.flow, canary.step, canary.stable, canary.stable_digest),
        "canary": _Arm(canary.flow, canary.step, canary.uses, canary.digest),
    }
