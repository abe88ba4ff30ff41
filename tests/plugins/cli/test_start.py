"""What keeps the start of a command short, and what that must not change."""

import re
from types import ModuleType
from typing import Annotated

import pytest
import semver
import typer

import skillpin
from skillpin.pins import is_version
from skillpin_plugins.cli.app import build_command

LIBRARIES = """
a2a boto3 cronsim faststream html httpx2 jinja2 mcp opentelemetry pydantic pydantic_ai rich semver starlette temporalio
watchdog zoneinfo
""".split()
OF_THE_CORE = """
engines.client engines.worker journal.archive reload replay rerun resuming versions.diffing versions.locking
versions.syncing versions.upgrading
""".split()
OF_PLUGINS = (
    "authoring.scaffolds cli.catalog cli.versions evals.commands http.endpoint sdk.remote.packs server.commands".split()
)
NOT_FOR_A_RUN = [
    *LIBRARIES,
    *(f"skillpin.{name}" for name in OF_THE_CORE),
    *(f"skillpin_plugins.{name}" for name in OF_PLUGINS),
]
LISTS_MODULES = "import atexit, sys\natexit.register(lambda: print('modules:', *sys.modules, file=sys.stderr))\n"
DECORATED = '''
import skillpin

@skillpin.skill("1.0.0")
def it(x: int) -> int:
    """Add one.

    Args:
        x: The number.
    """
    return x + 1
'''


@pytest.mark.cold
@pytest.mark.parametrize("style", ["skill.yaml", "decorated"])
def test_a_plain_run_imports_nothing_heavy_that_it_does_not_use(project, style):
    if style == "decorated":
        project.write("skill_packs/demo.py", LISTS_MODULES + DECORATED)
    else:
        contract = "inputs: {x: integer}\noutputs: {result: integer}"
        project.skill("it", contract, LISTS_MODULES + "def main(x: int) -> int: return x + 1")
    project.flow("""
        inputs: {x: integer}
        steps: {add: {uses: demo/it@1.0.0, with: {x: "${{ inputs.x }}"}}}
        outputs: {sum: "${{ steps.add.outputs.result }}"}
    """)
    ran = project("run", "flows/main.yaml", "-i", "x=1", "--id", "first", "--json")
    assert ran.json["outputs"] == {"sum": 2}
    imported = re.search("modules: (.*)", ran.err)[1].split()
    assert "skillpin.project" in imported
    assert [name for name in NOT_FOR_A_RUN if name in imported] == []


@pytest.mark.cold
def test_a_skill_runs_with_the_collector_on_and_loses_nothing_at_exit(project):
    code = """
        import atexit, gc

        class Cycle:
            def __init__(self):
                self.me = self
                self.file = open("unclosed", "w")

            def __del__(self):
                self.file.write("finalized")
                self.file.close()

        left_behind = Cycle()
        atexit.register(print, "at exit")

        def main():
            return gc.isenabled()
    """
    project.skill("it", "outputs: {collects: boolean}", code)
    ran = project("run", "demo/it", "--json")
    assert ran.json["outputs"] == {"collects": True}
    assert "at exit" in ran.err
    assert project.read("unclosed") == "finalized"


def outcome_of(parameter, context, value):
    try:
        converted = parameter.process_value(context, value)
    except typer.TyperException as error:
        return error.format_message()
    if converted == ():  # For a list that was not given. The command gets None for either.
        converted = None
    return type(converted), converted


def test_each_built_in_parameter_takes_a_value_as_typer_alone_would():
    skillpin.Plugins().call("skillpin_commands", app=(app := typer.Typer()))
    ours = build_command(skillpin.Plugins()).commands
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command)
        for theirs, parameter in zip(command.params, ours[name].params, strict=True):
            texts = ["", " a ", "7", "-1", "json", "caf\udce9"]
            values = [None, theirs.default, *texts, [], texts, tuple(texts), [7]]
            for value in values:
                assert outcome_of(parameter, context, value) == outcome_of(theirs, context, value), (
                    name,
                    theirs,
                    value,
                )


def test_each_command_is_the_same_when_it_is_built_alone_and_keeps_its_name_from_other_plugins():
    plugins = skillpin.Plugins()
    everything = build_command(plugins).commands
    for name, command in everything.items():
        alone = build_command(plugins, name).commands
        assert (list(alone), alone[name].help) == ([name], command.help)
    assert plugins.faults == []

    class Outsider:
        @skillpin.hookimpl(tryfirst=True)
        def skillpin_commands(self, app):
            for name in everything:
                app.command(name)(lambda: None)

    plugins = skillpin.Plugins([Outsider()])
    build_command(plugins, "run")
    assert [fault.code for fault in plugins.faults] == ["duplicate-command"] * len(everything)


def test_a_mistyped_command_is_matched_with_all_the_others(project):
    assert sorted(build_command(skillpin.Plugins(), "evl").commands) == sorted(
        build_command(skillpin.Plugins()).commands
    )
    refused = project("evl")
    assert refused.code == 2
    assert "'eval'" in refused.err


@pytest.mark.parametrize(
    "text", ["0.0.0", "10.2.33", "01.0.0", "1.00.0", "1.0", "1.0.0.0", "1.0.0-rc.1", "1.0.0-01", ""]
)
def test_a_version_is_valid_as_semver_says(text):
    assert is_version(text) == semver.Version.is_valid(text)


def test_the_parser_of_another_plugins_parameter_is_still_called():
    given = []

    class Outsider:
        @skillpin.hookimpl
        def skillpin_commands(self, app):
            @app.command()
            def shout(word: Annotated[str, typer.Argument(parser=str.upper)]):
                given.append(word)

    build_command(skillpin.Plugins([Outsider()]), "shout")(["shout", "hey"], standalone_mode=False)
    assert given == ["HEY"]


def test_a_modules_hook_is_found_under_any_name():
    module = ModuleType("acme")
    module.settings = skillpin.hookimpl(specname="skillpin_sections")(lambda: {"acme": {}})
    assert {"acme": {}} in skillpin.Plugins([module]).call("skillpin_sections")
