"""How the commands of plugins make up the `skillpin` command."""

import pytest
import typer

import skillpin
from skillpin_plugins.cli.app import build_command

pytestmark = pytest.mark.cold

COMMANDS = {
    "agent_skills": ["export"],
    "authoring": ["init", "dev", "stubs", "new"],
    "cli": "check schema list show run resume rerun answer cancel runs lock sync diff upgrade gc".split(),
    "planner": ["plan"],
    "stats": ["stats"],
    "testing": ["test"],
    "worker": ["worker"],
}


def outsider():
    """An outsider's."""


def group(**options):
    app = typer.Typer(help="An outsider's.", **options)
    app.command("run")(outsider)
    return app


def plugin(add):
    class Outsider:
        @skillpin.hookimpl(tryfirst=True)
        def skillpin_commands(self, app):
            add(app)

    return Outsider()


def test_the_panels_keep_their_order_and_an_outsiders_comes_last():
    root = build_command(skillpin.Plugins([plugin(lambda app: app.command(rich_help_panel="Acme")(outsider))]))
    panels = [root.commands[name].rich_help_panel for name in root.list_commands(None)]
    assert list(dict.fromkeys(panels)) == ["Write", "Look", "Run", "Improve", "Connect", "Versions", "Acme"]


@pytest.mark.parametrize(
    ("name", "add"),
    [
        ("run", lambda app: app.command("run")(outsider)),
        ("new", lambda app: app.command("new")(outsider)),
        ("run", lambda app: app.add_typer(group(), name="run")),
        ("new", lambda app: app.add_typer(group(name="new"))),
        ("run", lambda app: app.add_typer(group())),
    ],
    ids=["command", "command over group", "group over command", "group", "group without a name"],
)
def test_a_built_in_wins_a_clash_of_names(name, add):
    plugins = skillpin.Plugins([plugin(add)])
    root = build_command(plugins)
    assert root.commands[name].help != "An outsider's."
    assert [(fault.code, fault.message) for fault in plugins.faults] == [
        ("duplicate-command", f'{__name__} adds a second command "{name}"')
    ]


@pytest.mark.parametrize(("name", "commands"), COMMANDS.items(), ids=COMMANDS)
def test_a_plugin_that_is_switched_off_takes_only_its_commands_and_they_say_so(name, commands, project, monkeypatch):
    everything = set(build_command(skillpin.Plugins()).commands)
    monkeypatch.setenv("SKILLPIN_DISABLE_PLUGINS", name)
    plugins = skillpin.Plugins()
    root = build_command(plugins)
    assert plugins.faults == []
    assert set(root.commands) == everything - set(commands)
    with pytest.raises(skillpin.CheckError, match=f'belongs to the plugin "{name}", which is switched off'):
        root([commands[-1]], standalone_mode=False)
    with pytest.raises(typer.TyperException, match="No such command"):
        root(["nonsense"], standalone_mode=False)
    assert project.run("std/chunk", text="a", size=1).outputs == {"chunks": ["a"]}


def test_an_unknown_command_names_the_other_plugins_that_are_switched_off(monkeypatch):
    monkeypatch.setenv("SKILLPIN_DISABLE_PLUGINS", "stats, acme")
    with pytest.raises(skillpin.CheckError, match=r"may belong to a plugin that .* switches off: acme\."):
        build_command(skillpin.Plugins())(["nonsense"], standalone_mode=False)


def test_without_cli_the_console_script_runs_the_other_commands(project):
    done = project("init", "--json", env={"SKILLPIN_DISABLE_PLUGINS": "cli"})
    assert done.json == {"created": ["skillpin.yaml", "flows/hello.yaml"], "faults": []}
