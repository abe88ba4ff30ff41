"""Which steps may take their results from the cache, and the faults of a `cache` that stands anywhere else."""

from collections.abc import Iterable, Iterator

from skillpin.expressions.templates import expressions_of
from skillpin.faults import Fault
from skillpin.flows.plan import BoundSkill, PlannedStep
from skillpin.packs.effects import may_write
from skillpin.yaml.nodes import Node


def is_cacheable(planned: PlannedStep) -> bool:
    """Return whether a step uses the cache. Its skill's `cache` does not hold if it repeats or is `at_most_once`."""
    if not planned.policy.cache or planned.step.repeat:
        return False
    return not may_write(planned.effects) and not may_write(planned.call.bound.reached_effects)


def depends_on_run(bound: BoundSkill) -> bool:
    """Return whether a `flow:` skill uses `run` in an expression, at any depth. Its result then differs each run."""
    if not bound.plan:
        return False
    expressions = [each for output in bound.plan.definition.outputs.values() for each in expressions_of(output)]
    expressions += [each for planned in bound.plan.steps.values() for each in planned.step.expressions()]
    if any(read.path[0] == "run" for expression in expressions for read in expression.reads):
        return True
    return any(map(depends_on_run, dict.fromkeys(planned.call.bound for planned in bound.plan.steps.values())))


def cache_faults(skills: Iterable[BoundSkill], steps: Iterable[PlannedStep] = ()) -> Iterator[Fault]:
    """Yield the faults of `cache` in these skills, in their flows and in these steps. All must be bound by now."""
    for bound in skills:
        if bound.skill.policy.cache:
            yield from _reach_faults(bound.skill.node.key("cache"), [bound])
        if bound.steps:
            yield from cache_faults((), bound.steps)
    for planned in steps:
        if planned.step.policy.cache:
            yield from _step_faults(planned)
            if planned.canary:
                yield from _step_faults(planned.canary)


def _step_faults(planned: PlannedStep) -> Iterator[Fault]:
    key = planned.step.use.node.key("cache")
    if planned.step.repeat:
        hint = "Remove `cache`, or move the repeating step to a `flow:` skill and cache that."
        message = "with `cache`, a further round of `repeat` could only give the same result"
        yield key.fault("not-cacheable", message, hint)
    elif planned.policy.at_most_once:
        message = "a step that is `at_most_once` writes, so it cannot be cached"
        yield key.fault("not-cacheable", message, "Remove `cache`.")
    else:
        yield from _reach_faults(key, [call.bound for call in planned.calls()])


def _reach_faults(key: Node, used: list[BoundSkill]) -> Iterator[Fault]:
    """Yield a fault for the first thing within reach of these skills that rules a cache out."""
    reachable = [each for bound in used for each in bound.reachable]
    writers = [bound for bound in reachable if bound.effects == "writes" or _has_at_most_once_step(bound)]
    undeclared = [bound for bound in reachable if bound.effects == "undeclared"]
    if writers:
        message = f"{writers[0].pin} writes, and a cached result would leave that undone"
        yield key.fault("not-cacheable", message, "Remove `cache`, or put it only on the steps that change nothing.")
    elif own := next((bound for bound in reachable if any(map(may_write, bound.own_steps.values()))), None):
        hint = 'Remove `cache`. Or, if the step changes nothing, give it `effects="reads"`.'
        yield key.fault("not-cacheable", f"{own.pin} has a `ctx.step` that may write", hint)
    elif undeclared:
        name = undeclared[0].skill.pin.name
        hint = (
            "If it changes nothing, write `effects: none` or `effects: reads` in its skill.yaml or decorator, "
            f"or `effects: {{{name}: reads}}` in skillpin.yaml."
        )
        yield key.fault("not-cacheable", f"{undeclared[0].pin} does not declare its effects, so it may write", hint)
    elif depends_on_run(used[0]):
        message = f"the flow of {used[0].pin} uses `run`, so its result holds for one run only"
        yield key.fault("not-cacheable", message, "Remove `cache`, or put it on the steps that do not use `run`.")
    elif middleware := used[0].unskippable_middleware:
        name = getattr(middleware, "__qualname__", type(middleware).__qualname__)
        message = f"{used[0].pin} goes without the cache, since a cached result would get past the middleware {name}"
        hint = "Remove `cache`. Or, if it need not see every call, have its plugin wrap it in `skillpin.skippable`."
        yield key.fault("cache-unused", message, hint).as_warning()


def _has_at_most_once_step(bound: BoundSkill) -> bool:
    return any(planned.policy.at_most_once for planned in bound.steps)
