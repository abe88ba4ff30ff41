"""Chooses the operations of a description, makes a skill of each, and has them written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TypedDict

import skillpin
from skillpin_plugins.http.openapi.description import Description, UnsupportedError, words
from skillpin_plugins.http.openapi.drafts import Draft, draft_of
from skillpin_plugins.http.openapi.notation import schema_yaml
from skillpin_plugins.http.openapi.operations import Operation, operations_of, servers_of
from skillpin_plugins.http.openapi.schemas import Types
from skillpin_plugins.http.openapi.settings import settings_text
from skillpin_plugins.http.openapi.writing import PackWriter
from skillpin_plugins.sdk.remote.pack_files import WrittenPack

_MAX_NAMED = 30


class LeftOut(TypedDict):
    """An operation, such as `GET /pets`, and why it has no skill."""

    operation: str
    cause: str


@dataclass
class Imported:
    """What an import has written and left out, and the lines that skillpin.yaml needs."""

    written: WrittenPack
    left_out: list[LeftOut]
    settings: str


def import_description(
    project: skillpin.Project,
    file: Path,
    pack: str,
    *,
    tags: Sequence[str] = (),
    server: str | None = None,
    force: bool = False,
) -> Imported:
    """Write the pack, whose skills call the service of the same name. Raise `CheckError` if nothing can be written.

    The skills that it has already are renewed whatever their tags, since they share its types.
    """
    writer = PackWriter(project, pack, force=force)
    description = Description(file)
    offered = operations_of(description)
    tagged = _with_tags(description, offered, tags)
    chosen = [each for each in offered if each.name in tagged or each.name in writer.old_skills]
    in_pack = [each for each in offered if each.name in writer.old_skills]
    servers = _servers(description, [each for each in offered if each.name in tagged], in_pack, server)

    types = Types(description)
    drafts: list[Draft] = []
    left_out: list[LeftOut] = []
    for operation in chosen:
        try:
            if set(servers) & set(operation.servers):
                drafts.append(draft_of(description, types, operation, pack))
            elif not server or operation.name in writer.old_skills:
                url = operation.servers[0] or "/"
                raise UnsupportedError(f"it has a server of its own. Import it into another pack, with --server {url}")
        except UnsupportedError as error:
            left_out.append({"operation": words(str(operation)), "cause": words(str(error))})
    warnings = [_left_out_warning(description, each) for each in left_out]
    if not drafts:
        fault = description.fault("nothing-there", "it has no operation that can be imported", "Nothing was written.")
        raise skillpin.CheckError([fault, *warnings])

    used = sorted({name for draft in drafts for names in draft.types.values() for name in names})
    title = words(description.section("info").get("title"))
    written = writer.write(drafts, {name: schema_yaml(types.schema_of(name)) for name in used}, title)
    written.faults += [*warnings, *writer.withdrawn(offered)]
    settings = settings_text(description, chosen, pack, servers[0])
    if pack not in (project.settings.get("http") or {}):
        message = f'there is no service "{pack}" in skillpin.yaml yet'
        hint = "Add to skillpin.yaml:\n  " + settings.replace("\n", "\n  ")
        written.faults.append(skillpin.Fault("unknown-remote", message, hint, severity="warning"))
    return Imported(written, left_out, settings)


def _with_tags(description: Description, operations: Sequence[Operation], tags: Sequence[str]) -> set[str]:
    """Return the names of the operations with any of these tags, or of all. Raise `CheckError` for an unknown tag."""
    known = {tag.casefold(): tag for operation in operations for tag in operation.tags}
    for tag in tags:
        if tag.casefold() not in known:
            hint = f"Its tags are: {_listed(sorted(known.values()))}." if known else "It has no tags."
            guess = "".join(f'Did you mean "{known[close]}"? ' for close in get_close_matches(tag.casefold(), known, 1))
            raise skillpin.CheckError(
                description.fault("unknown-name", f'no operation has the tag "{tag}"', guess + hint)
            )
    wanted = {tag.casefold() for tag in tags}
    return {each.name for each in operations if not tags or each.problem or wanted & {*map(str.casefold, each.tags)}}


def _servers(
    description: Description, tagged: Sequence[Operation], in_pack: Sequence[Operation], wanted: str | None
) -> list[str]:
    """Return the URLs that stand for the pack's one service.

    They are those of the operations that it has already. A new pack takes those of the whole description, unless no
    operation is there.
    """
    uses = Counter(url for operation in in_pack or tagged for url in operation.servers)
    if wanted is None:
        usual = servers_of(description.data)
        return usual if not uses or uses.keys() & usual else [uses.most_common(1)[0][0]]
    if wanted.rstrip("/") in uses:
        return [wanted.rstrip("/")]
    message = f'no operation has the server "{wanted}"'
    hint = f"The servers are: {_listed([url or '/' for url in uses])}. The address to call goes in skillpin.yaml."
    if in_pack:
        message = f'no skill of this pack has the server "{wanted}"'
        hint = "A pack calls one server. Give another name with `--pack`."
    raise skillpin.CheckError(description.fault("unknown-name", message, hint))


def _left_out_warning(description: Description, left_out: LeftOut) -> skillpin.Fault:
    message = f"{left_out['operation']} is left out: {left_out['cause']}"
    return description.fault("not-imported", message, "").as_warning()


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + rest
