"""Lets a built-in plugin leave the modules of its commands unimported when another command is given."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer


def wants(app: typer.Typer, *names: str) -> bool:
    """Return whether the commands of these names have to be added to the app.

    If not, each gets a stand-in. So no other plugin can take its name, and a typo still gets it as a suggestion.
    """
    given = getattr(app, "given_command", None)
    if not given or given in names:
        return True
    for name in names:
        app.command(name)(_stand_in)
    return False


def _stand_in() -> None:
    raise AssertionError("a command that was not given cannot run")
