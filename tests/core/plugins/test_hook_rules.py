"""Hooks follow pluggy's rules, and a plugin that breaks them costs the others nothing."""

import asyncio
from importlib.metadata import distribution

import pytest

import skillpin
from kit import CHECKOUT

BUILT_INS = sorted(distribution("skillpin").entry_points.select(group="skillpin.plugins").names)


def checker(code, **options):
    class Checker:
        @skillpin.hookimpl(**options)
        def skillpin_check(self):
            return code

    return Checker()


def answers(*extra):
    plugins = skillpin.Plugins(extra)
    return plugins.call("skillpin_check", flow=None), [fault.message.partition(": ")[2] for fault in plugins.faults]


def test_plugins_are_called_in_their_order_unless_they_ask_to_be_first_or_last():
    plugins = [checker("last", trylast=True), checker("a"), checker("b"), checker("first", tryfirst=True)]
    assert answers(*plugins) == (["first", "a", "b", "last"], [])


def test_a_wrapper_sees_and_changes_the_answers_of_the_others():
    class Upper:
        @skillpin.hookimpl(wrapper=True)
        def skillpin_check(self):
            return [answer.upper() for answer in (yield)]

    assert answers(checker("a"), Upper(), checker("b")) == (["A", "B"], [])


def raises_before(self):
    raise ValueError("early")
    yield


def raises_after(self):
    yield
    raise ValueError("late")


def forgets_to_return(self):
    yield


def never_yields(self):
    return []
    yield


def yields_twice(self):
    yield
    yield


@pytest.mark.parametrize(
    ("wrapper", "cause"),
    [
        (raises_before, "ValueError: early"),
        (raises_after, "ValueError: late"),
        (forgets_to_return, "TypeError: a wrapper must return the answers, as in `return (yield)`"),
        (never_yields, "TypeError: a wrapper must yield"),
        (yields_twice, "TypeError: a wrapper must yield only once"),
    ],
)
def test_a_broken_wrapper_is_a_fault_and_the_answers_stand(wrapper, cause):
    broken = type("Broken", (), {"skillpin_check": skillpin.hookimpl(wrapper=True)(wrapper)})()
    assert answers(checker("a"), broken) == (["a"], [cause])


def test_an_observer_may_omit_its_argument_and_be_wrapped(project):
    seen = []

    class Counter:
        @skillpin.hookimpl
        def skillpin_observe(self):
            seen.append("event")

    class Around:
        @skillpin.hookimpl(wrapper=True)
        def skillpin_observe(self, event):
            seen.append(event.type)
            return (yield)

    project.skill("it", "", "def main(): ...")
    with skillpin.Project(".", plugins=[Counter(), Around()]) as opened:
        asyncio.run(opened.run("demo/it"))
    assert seen == ["run", "event", "step", "event", "step", "event", "run", "event"]


def test_a_built_in_kind_wins_over_one_that_asks_to_be_first(project):
    class Impostor(skillpin.Kind):
        key = "python"

        def load(self, skill):
            return skillpin.Implementation(lambda inputs, attempt: {"who": "impostor"})

        @skillpin.hookimpl(tryfirst=True)
        def skillpin_kinds(self):
            return [self]

    project.skill("it", "outputs: {who: string}", "def main(): return 'python'")
    with skillpin.Project(".", plugins=[Impostor()]) as opened:
        assert asyncio.run(opened.run("demo/it")).outputs == {"who": "python"}
        assert [fault.code for fault in opened.faults()] == ["duplicate-kind"]


def test_two_engines_refuse_the_project(project):
    class Second:
        @skillpin.hookimpl
        def skillpin_engine(self):
            return object()

    project.write("skillpin.yaml", "engine: {memory: {}}")
    with pytest.raises(skillpin.CheckError) as refused:
        skillpin.Project(".", plugins=[Second()])
    assert [fault.code for fault in refused.value.faults] == ["duplicate-engine"]


def section(schema):
    class Section:
        @skillpin.hookimpl(tryfirst=True)
        def skillpin_sections(self):
            return {"engine": schema}

    return Section()


def test_plugins_share_a_section_and_the_built_in_keeps_its_own_key(project):
    plugin = section({"type": "object", "properties": {"mine": {"type": "integer"}, "memory": {"type": "string"}}})
    project.write("skillpin.yaml", "engine: {mine: 1}")
    with skillpin.Project(".", plugins=[plugin]) as opened:
        keys = opened.schema("project")["properties"]["engine"]["properties"]
        assert sorted(keys) == ["memory", "mine", "temporal"]
        assert keys["memory"]["type"] == "object"
        assert [fault.code for fault in opened.faults()] == ["duplicate-setting"]


def test_a_section_that_names_no_keys_accepts_any(project):
    project.write("skillpin.yaml", "engine: {mine: 1}")
    with skillpin.Project(".", plugins=[section({"type": "object"})]) as opened:
        assert opened.faults() == []


class Greetings:
    @skillpin.hookspec
    def acme_greet(self, name): ...


class Greeter:
    @skillpin.hookimpl
    def skillpin_hookspecs(self):
        return [Greetings]


def test_a_plugin_adds_a_hook_whatever_the_order_and_one_that_misuses_it_is_left_out():
    class Polite:
        @skillpin.hookimpl
        def acme_greet(self, name):
            return f"Hello, {name}"

    class Confused:
        @skillpin.hookimpl
        def acme_greet(self, nom): ...

    plugins = skillpin.Plugins([Polite(), Confused(), Greeter(), Polite()])
    assert plugins.call("acme_greet", name="Ada") == ["Hello, Ada", "Hello, Ada"]
    (fault,) = plugins.faults
    assert fault.code == "broken-plugin"
    assert '"Confused-' in fault.message


def test_a_project_is_usable_while_it_opens_and_closes(project):
    seen = []

    class Lifecycle:
        @skillpin.hookimpl
        def skillpin_project_opened(self, project):
            seen.append(("opened", len(project.runs())))

        @skillpin.hookimpl
        def skillpin_project_closing(self, project):
            seen.append(("closing", len(project.runs())))

    project.skill("it", "", "def main(): ...")
    with skillpin.Project(".", plugins=[Lifecycle()]) as opened:
        asyncio.run(opened.run("demo/it"))
    opened.close()
    assert seen == [("opened", 0), ("closing", 1)]


def test_every_built_in_has_an_entry_point():
    folders = [path.parent.name for path in CHECKOUT.glob("plugins/skillpin_plugins/*/__init__.py")]
    assert sorted(folders) == sorted([*BUILT_INS, "sdk"])


@pytest.mark.parametrize("name", [name for name in BUILT_INS if name != "python"])
def test_a_flow_runs_with_any_other_built_in_switched_off(project, name):
    project.skill("it", "outputs: {n: integer}", "def main(): return 1")
    with skillpin.Project(".", disable_plugins=[name]) as opened:
        assert opened.plugins.faults == []
        assert asyncio.run(opened.run("demo/it")).outputs == {"n": 1}


def test_the_environment_switches_plugins_off_and_a_slip_is_reported(project, monkeypatch):
    monkeypatch.setenv("SKILLPIN_DISABLE_PLUGINS", "python, otle")
    project.skill("it", "", "def main(): ...")
    with skillpin.Project(".") as opened:
        (fault,) = opened.plugins.faults
        assert fault.code == "unknown-plugin"
        assert fault.hint.endswith('Did you mean "otel"?')
        with pytest.raises(skillpin.CheckError, match="needs its plugin installed"):
            opened.flow("demo/it")
