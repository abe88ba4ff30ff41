"""A cached result makes no call, so it must not get past the middleware that is meant to guard each call."""

import pytest

import skillpin
from kit import ended
from reusekit import add, add_flow, flow_text, reused, step


class Guard:
    def __init__(self, mark=lambda middleware: middleware):
        self.mark = mark

    @skillpin.hookimpl
    def skillpin_middleware(self, skill):
        return self.mark(self.admit) if skill.pin.name == "calc/calc" else None

    async def admit(self, call, call_next):
        if call.attempt.caller["user"] != "ada":
            raise skillpin.SkillError("only Ada may", "DENIED")
        return await call_next(call)


def runs(project, uses, guard, *users):
    main = project.flow(flow_text(step("a", uses, 1, "cache: 7d")))
    with skillpin.Project(project.root, plugins=[guard]) as opened:
        return opened.check(), [ended(opened.run(main, caller={"user": user})) for user in users]


@pytest.fixture(autouse=True)
def skills(project):
    add(project, "calc", "none")
    add(project, "free", "none")
    add_flow(project, "outer", flow_text(step("a", "calc", "$inputs.x"), output="a"))


@pytest.mark.parametrize("engine", ["", "engine: {memory: {}}\n"], ids=["here", "engine"])
@pytest.mark.parametrize("uses", ["calc", "outer"])
def test_what_middleware_guards_is_not_cached_and_check_says_so(project, uses, engine):
    project.write("skillpin.yaml", engine)
    [fault], (allowed, denied) = runs(project, uses, Guard(), "ada", "eve")
    assert (allowed.status, denied.error["code"]) == ("succeeded", "DENIED")
    assert (fault.code, fault.severity, fault.line) == ("cache-unused", "warning", 2)
    assert "Guard.admit" in fault.message


def test_a_result_from_before_the_middleware_is_not_taken(project):
    project.run(project.flow(flow_text(step("a", "calc", 1, "cache: 7d"))))
    _, [denied] = runs(project, "calc", Guard(), "eve")
    assert denied.error["code"] == "DENIED"


@pytest.mark.parametrize(("uses", "guard"), [("calc", Guard(skillpin.skippable)), ("free", Guard())])
def test_middleware_that_is_skippable_or_elsewhere_leaves_the_cache_on(project, uses, guard):
    faults, (first, second) = runs(project, uses, guard, "ada", "eve")
    assert (faults, reused(second)) == ([], {"a": first.id})
