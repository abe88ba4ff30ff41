"""`lock`, `sync`, `diff`, `upgrade` and `gc`."""

from collections.abc import Iterator
from typing import Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, get_terminal, has_errors, pluralize, table

_ORIGINS = {
    "store": "already in the store",
    "vendor": "from skillpin.vendor",
    "installed": "from the installed pack",
    "index": "from the index",
    "missing": "missing",
}


def lock(
    context: typer.Context,
    force: Annotated[bool, typer.Option("--force", help="Accept a breaking change under a locked version.")] = False,
    vendor: Annotated[bool, typer.Option("--vendor", help="Copy code that no index has to skillpin.vendor/.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write skillpin.lock, so that every pin keeps running the code that it runs now."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.lock(force=force, vendor=vendor)
    lines = [f"{verb} {what}" for verb in ("added", "refreshed", "removed", "vendored") for what in report.data[verb]]
    _conclude(terminal, report, [*lines, f"skillpin.lock holds {pluralize(len(report.data['pins']), 'pin')}."])


def sync(
    context: typer.Context,
    find_links: Annotated[
        list[str] | None, typer.Option("--find-links", "-f", metavar="DIR|URL", help="Look for wheels here too.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fill the store with the locked code. Runs none of it, and leaves the environment alone."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.sync(find_links or ())
    rows = [(each["pack"], each["version"], _ORIGINS[each["from"]]) for each in report.data["snapshots"]]
    _conclude(terminal, report, [table(sorted(rows)) or "The lock names no snapshot."])


def diff(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="A pin, a pack's folder or a wheel.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, later.")],
    as_json: JsonOption = False,
) -> None:
    """Say how contracts and code changed, and which bump that needs. Exits 2 if a version number is too small."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.diff(old, new)
    rows = [(each["bump"], each["skill"] or "", each["message"]) for each in report.data["changes"]]
    _conclude(terminal, report, [table(rows) or "No change.", f"Bump: {report.data['bump']}."])


def upgrade(
    context: typer.Context,
    pack: Annotated[str | None, typer.Argument(metavar="[PACK]", help="Move only this pack's pins.")] = None,
    flow: Annotated[str | None, typer.Option(metavar="FILE", help="Move only this flow's pins.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Move the pins that can move safely to the newest versions at hand, and update the lock."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.upgrade(pack, flow=flow, dry_run=dry_run)
    data = report.data
    verb = "moved" if data["applied"] else "can move"
    lines = [line for each in data["flows"] for line in _flow_lines(each, verb)]
    lines += _lock_lines(data, verb)
    if not data["pins"]:
        users = f"{flow} uses no" if flow else "No flow uses a"
        lines.append(f'{users} pin of pack "{pack}".' if pack else f"{users} pin.")
    elif not lines and not report.faults:
        lines.append("Nothing newer is at hand. To move to a later release, install it first.")
    moved = sum(len(each["moves"]) for each in data["flows"]) + len(data["relocked"])
    lines.append(f"{pluralize(moved, 'pin')} {verb}." + ("" if data["applied"] else " Nothing was changed."))
    _conclude(terminal, report, lines)


def _lock_lines(data: dict[str, Any], verb: str) -> Iterator[str]:
    changed = {each["pin"]: each["message"] for each in data["changed"]}
    for each in data["relocked"]:
        yield f"{each['pin']}: its code {verb} from pack version {each['from']} to {each['to']}"
        if each["pin"] in changed:
            yield f"  {changed[each['pin']]}"
    yield from (f"{each['pin']} stays: {each['reason']}" for each in data["held"])


def _flow_lines(flow: dict[str, Any], verb: str) -> Iterator[str]:
    file = flow["file"]
    yield from (f"{file}:{move['line']}: {move['pin']} {verb} to {move['to']}" for move in flow["moves"])
    for block in flow["blocked"]:
        yield f"{file}:{block['line']}: {block['pin']} cannot move to {block['to']}"
        yield from (
            f"  {file}:{why['line']}: {why['message']}" if why["line"] else f"  {why['message']}"
            for why in block["reasons"]
        )
    yield from (f"{file}:{each['line']}: {each['pin']} is deprecated: {each['reason']}" for each in flow["deprecated"])


def gc(
    context: typer.Context,
    archive: Annotated[
        str | None, typer.Option(metavar="FILE", help="First add the runs to this file, as gzipped JSON lines.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Drop finished runs past `retention`, and the snapshots that no lock, run or live process needs."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.gc(archive)
    _conclude(
        terminal,
        report,
        [
            f"Dropped {pluralize(report.data['runs'], 'run')} and {pluralize(len(report.data['snapshots']), 'snapshot')}."  # noqa: E501
        ],
    )


def _conclude(terminal: Terminal, report: skillpin.Report, lines: list[str]) -> NoReturn:
    terminal.result("\n".join(lines))
    terminal.finish(report.data, report.faults, exit_code=2 if has_errors(report.faults) else 0)
