"""The hook that the `importer` plugin adds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookspec
def skillpin_import_commands(app: typer.Typer) -> None:
    """Add subcommands to `skillpin import`. Called on every start, so import heavy libraries inside the command.

    `sdk.remote.importing` has the part that they share. Mark an implementation with `optionalhook=True`, so that the
    rest of its plugin still loads when `importer` is switched off.
    """
    raise NotImplementedError
