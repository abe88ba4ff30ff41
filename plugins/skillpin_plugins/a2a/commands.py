"""The command `import a2a`."""

import typer

from skillpin_plugins.a2a.kind import A2aKind
from skillpin_plugins.sdk.remote.importing import Force, PackName, RemoteName, import_pack
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal


def import_a2a(
    context: typer.Context, name: RemoteName, pack: PackName = None, force: Force = False, as_json: JsonOption = False
) -> None:
    """A skill for each one in the card of an A2A agent."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        kind = A2aKind(project.root, project.settings)
        import_pack(terminal, project, kind.remote(name), kind.list_skills, pack=pack, force=force)
