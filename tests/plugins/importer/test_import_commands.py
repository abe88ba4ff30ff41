"""Plugins add the subcommands of `import`."""

import pytest
import typer

import skillpin


class Outsider:
    @skillpin.hookimpl(tryfirst=True)
    def skillpin_import_commands(self, app):
        app.command("soap")(lambda: None)
        app.command("mcp")(lambda: None)


def subcommands(plugins):
    app = typer.Typer()
    plugins.call("skillpin_commands", app=app)
    return typer.main.get_command(app).commands["import"].commands


def test_an_outsider_adds_a_subcommand_but_replaces_none():
    plugins = skillpin.Plugins([Outsider()])
    commands = subcommands(plugins)
    assert list(commands) == ["mcp", "a2a", "openapi", "soap"]
    assert commands["mcp"].help == "A skill for each tool of an MCP server."
    assert [fault.code for fault in plugins.faults] == ["duplicate-command"]


def test_a_subcommand_goes_with_its_plugin():
    assert list(subcommands(skillpin.Plugins(disable=["mcp"]))) == ["a2a", "openapi"]


@pytest.mark.parametrize("name", ["importer", "server"])
def test_no_plugin_breaks_when_the_owner_of_its_hook_is_switched_off(name):
    assert skillpin.Plugins(disable=[name]).faults == []
