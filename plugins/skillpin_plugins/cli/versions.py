"""The commands `lock`, `sync`, `diff`, `upgrade` and `gc`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk.arguments import Format, FormatOption, IgnoreOption
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, exit_code_for, get_terminal, pluralize, table

_SNAPSHOT_SOURCES = {
    "store": "already in the store",
    "vendor": "from skillpin.vendor",
    "installed": "from the installed pack",
    "index": "from the index",
    "missing": "missing",
}
_CANARY_VERBS = {"moved": "got", "can move": "can get"}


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
    lines = [f"{verb} {name}" for verb in ("added", "refreshed", "removed", "vendored") for name in report.data[verb]]
    lines += _library_lines(report.data["libraries"])
    lines.append(f"skillpin.lock holds {pluralize(len(report.data['pins']), 'pin')}.")
    _finish(terminal, report, lines)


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
    rows = [
        (snapshot["pack"], snapshot["version"], _SNAPSHOT_SOURCES[snapshot["from"]])
        for snapshot in report.data["snapshots"]
    ]
    _finish(terminal, report, [table(sorted(rows)) or "The lock names no snapshot."])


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
    rows = [(change["bump"], change["skill"] or "", change["message"]) for change in report.data["changes"]]
    _finish(terminal, report, [table(rows) or "No change.", f"Bump: {report.data['bump']}."])


def upgrade(
    context: typer.Context,
    pack: Annotated[str | None, typer.Argument(metavar="[PACK]", help="Move only this pack's pins.")] = None,
    flow: Annotated[str | None, typer.Option(metavar="FILE", help="Move only this flow's pins.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")] = False,
    canary: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Keep the pins, and try the new versions on a share, as 10%.")
    ] = None,
    replay: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Move only what leaves the results of this period the same, as 7d."),
    ] = None,
    ignore: IgnoreOption = None,
    report_format: FormatOption = Format.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Move the pins that can move safely to the newest versions at hand, and update the lock."""
    from skillpin_plugins.sdk import replay_report

    terminal = get_terminal(context)
    if replay is None and (ignore or report_format is Format.GITHUB):
        message = "--ignore and --format are about a replay"
        raise skillpin.CheckError(skillpin.Fault("usage", message, "Add --replay with a period, such as 7d."))
    progress = nullcontext() if replay is None else replay_report.progress_bar(terminal)
    with terminal.open_project() as project, progress as on_progress:
        report = project.upgrade(
            pack, flow=flow, dry_run=dry_run, canary=canary, replay=replay, ignore=ignore or (), on_progress=on_progress
        )
    lines = _upgrade_lines(report, pack=pack, flow=flow, is_canary=canary is not None)
    replays = report.data.get("replays", [])
    if report_format is Format.GITHUB:
        parts = [*map(replay_report.as_markdown, replays), replay_report.code_block("\n".join(lines))]
    else:
        parts = [*map(replay_report.as_text, replays), "\n".join(lines)]
    terminal.result("\n\n".join(parts))
    exit_code = exit_code_for(report.faults) or int(bool(report.data.get("held_by_replay")))
    terminal.finish(report.data, report.faults, exit_code=exit_code)


def _upgrade_lines(report: skillpin.Report, *, pack: str | None, flow: str | None, is_canary: bool) -> list[str]:
    """Say what `upgrade` has done, or would do."""
    data = report.data
    verb = "moved" if data["applied"] else "can move"
    lines = [line for flow_report in data["flows"] for line in _flow_lines(flow_report, verb)]
    lines += _lock_lines(data, verb)
    if not data["pins"]:
        subject = f"{flow} uses no" if flow else "No flow uses a"
        which = f' of pack "{pack}"' if pack else ""
        lines.append(f"{subject} pin{which}.")
    elif not lines and not report.faults:
        lines.append("Nothing newer is at hand. To move to a later release, install it first.")

    moved = sum(len(flow_report["moves"]) for flow_report in data["flows"]) + len(data["relocked"])
    summary = f"{pluralize(moved, 'pin')} {verb}."
    if is_canary:
        tried = sum(len(flow_report["canaries"]) for flow_report in data["flows"])
        summary = f"{pluralize(tried, 'pin')} {_CANARY_VERBS[verb]} a canary."
    if not data["applied"]:
        summary += " Nothing was changed."
    return [*lines, summary]


def gc(
    context: typer.Context,
    archive: Annotated[
        str | None, typer.Option(metavar="FILE", help="First add the runs to this file, as gzipped JSON lines.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Drop finished runs past `retention`, old cached results, and the snapshots and files that nothing needs."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.gc(archive)
    runs = pluralize(report.data["runs"], "run")
    snapshots = pluralize(len(report.data["snapshots"]), "snapshot")
    lines = [f"Dropped {runs} and {snapshots}."]
    cache = report.data["cache"]
    if cache["dropped"] or cache["kept"]:
        dropped = pluralize(cache["dropped"], "cached result")
        lines.append(f"Dropped {dropped}, and kept {cache['kept']:,} in {cache['bytes'] / 2**20:,.1f} MB.")
    files = report.data["files"]
    if files["dropped"] or files["kept"]:
        dropped = pluralize(files["dropped"], "file")
        lines.append(f"Dropped {dropped}, and kept {files['kept']:,} in {files['bytes'] / 2**20:,.1f} MB.")
    _finish(terminal, report, lines)


def _flow_lines(flow_report: Mapping[str, Any], verb: str) -> Iterator[str]:
    """Say which pins of one flow `upgrade` moves, which it cannot, and which are deprecated."""
    file = flow_report["file"]
    for move in flow_report["moves"]:
        origin = ", its canary" if move["to"] in flow_report["promoted"] else ""
        yield f"{move.get('file', file)}:{move['line']}: {move['pin']} {verb} to {move['to']}{origin}"
    for canary in flow_report["canaries"]:
        what = f"the canary {canary['to']}, for {canary['share'] * 100:g}% of the runs"
        yield f"{file}:{canary['line']}: {canary['pin']} {_CANARY_VERBS[verb]} {what}"
        for line in canary["stays_at"]:
            yield f"  {file}:{line}: a check or a fallback cannot have a canary, so this moves with the promotion"
    for blocked in flow_report["blocked"]:
        yield f"{blocked.get('file', file)}:{blocked['line']}: {blocked['pin']} cannot move to {blocked['to']}"
        for reason in blocked["reasons"]:
            place = f"{file}:{reason['line']}: " if reason["line"] else ""
            yield f"  {place}{reason['message']}"
    for deprecated in flow_report["deprecated"]:
        yield f"{file}:{deprecated['line']}: {deprecated['pin']} is deprecated: {deprecated['reason']}"


def _lock_lines(data: Mapping[str, Any], verb: str) -> Iterator[str]:
    """Say which pins `upgrade` locks to another version of their pack, and which stay."""
    changes = {change["pin"]: change["message"] for change in data["changed"]}
    for relocked in data["relocked"]:
        pin = relocked["pin"]
        if relocked["from"] != relocked["to"]:
            yield f"{pin}: its code {verb} from pack version {relocked['from']} to {relocked['to']}"
        elif "libraries" not in relocked:
            yield f"{pin}: its code {verb} to today's files of pack version {relocked['to']}"
        if "libraries" in relocked:
            yield f"{pin}: its libraries {verb}: {_moves(relocked['libraries'])}"
        if pin in changes:
            yield f"  {changes[pin]}"
    named = {relocked["pin"].partition("/")[0] for relocked in data["relocked"] if "libraries" in relocked}
    others = [row for row in data["libraries"] if row["from"] and row["pack"] not in named]
    for pack in dict.fromkeys(row["pack"] for row in others):
        yield f"pack {pack}: its libraries {verb}: {_moves(row for row in others if row['pack'] == pack)}"
    for held in data["held"]:
        yield f"{held['pin']} stays: {held['reason']}"


def _library_lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    """Say which libraries `lock` has added, refreshed and removed for each pack."""
    for pack in dict.fromkeys(row["pack"] for row in rows):
        of_pack = [row for row in rows if row["pack"] == pack]
        if added := [f"{row['name']} {row['to']}" for row in of_pack if not row["from"]]:
            yield f"added libraries of {pack}: {', '.join(added)}"
        if refreshed := _moves(row for row in of_pack if row["from"]):
            yield f"refreshed libraries of {pack}: {refreshed}"


def _moves(rows: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(f"{row['name']} {row['from']} -> {row['to'] or 'none'}" for row in rows)


def _finish(terminal: Terminal, report: skillpin.Report, lines: list[str]) -> NoReturn:
    terminal.result("\n".join(lines))
    terminal.finish(report.data, report.faults, exit_code=exit_code_for(report.faults))
