"""Works out, before a rerun starts, which of a step's expressions may give other values than in the earlier run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from skillpin.expressions.reads import Read
from skillpin.expressions.templates import Template, expressions_of, names_read
from skillpin.flows.plan import PlannedStep

EVERY_KEY = ("with", "if", "for_each", "checks", "repeat", "fallback")
"""The keys of a step that bear on its result, beside `uses`."""


@dataclass(frozen=True)
class Doubts:
    """Why each part of a step may differ from the earlier run, in words. None means that it is sure to be the same.

    Attributes:
        inputs: By name, for those inputs that may differ.
        selection: For whether the step runs, and on which items.
        rounds: For the further rounds of `repeat`.
    """

    inputs: dict[str, str] = field(default_factory=dict)
    selection: str | None = None
    checks: str | None = None
    rounds: str | None = None
    fallback: str | None = None

    @property
    def any_input(self) -> str | None:
        """Why some input may differ."""
        return next(iter(self.inputs.values()), None)


class Changes:
    """What may have changed within one flow, as its expressions see it.

    Attributes:
        inputs: By name, why an input of the flow may differ.
        steps: The ids of the steps whose results may differ. Add each before asking about the steps after it.
    """

    def __init__(self, inputs: dict[str, str]) -> None:
        self.inputs = inputs
        self.steps: set[str] = set()

    def doubts_about(self, planned: PlannedStep, edited: Collection[str]) -> Doubts:
        """Return the doubts about a step, given the keys of it that may have been edited."""
        step = planned.step
        items = _edit("for_each", edited) or self._doubt([step.for_each], planned, items=None)

        def doubt(key: str, templates: Iterable[Template | None]) -> str | None:
            return _edit(key, edited) or self._doubt(templates, planned, items)

        inputs = {name: why for name, template in step.use.inputs.items() if (why := doubt("with", [template]))}
        if "with" in edited:  # An input that is no longer given now takes its default.
            inputs = dict.fromkeys(planned.call.bound.skill.inputs.names, "its `with` may have changed")
        of_rounds = [template for template in step.use.inputs.values() if "previous" in names_read(template)]
        rounds = doubt("repeat", [step.repeat.until, *of_rounds] if step.repeat else [])
        outputs = step.fallback.outputs if step.fallback else None
        return Doubts(
            inputs=inputs,
            selection=items or doubt("if", [step.condition]),
            checks=doubt("checks", [template for check in step.checks for template in check.templates()]),
            rounds=rounds or _edit("with", edited),
            fallback=doubt("fallback", (outputs or {}).values()),
        )

    def _doubt(self, templates: Iterable[Template | None], planned: PlannedStep, items: str | None) -> str | None:
        reads = (read for template in templates for each in expressions_of(template) for read in each.reads)
        return next(filter(None, (self._doubt_about(read, planned, items) for read in reads)), None)

    def _doubt_about(self, read: Read, planned: PlannedStep, items: str | None) -> str | None:
        root, name, *_ = (*read.path, None)
        if root == "run":
            return "it uses `run`, which differs in every run"
        if root in ("item", "index"):
            return items
        if root == "inputs":
            return self.inputs.get(name) if isinstance(name, str) else next(iter(self.inputs.values()), None)
        if root == "steps" and planned.step.always:
            return "it runs `always`, and the steps before it may end otherwise"
        if root == "steps" and (name in self.steps or (name is None and self.steps)):
            return f'the result of step "{name or min(self.steps)}" may differ'
        return None


def _edit(key: str, edited: Collection[str]) -> str | None:
    return f"its `{key}` may have changed" if key in edited else None
