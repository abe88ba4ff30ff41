"""Makes a pack of a Python flow's files, whose one skill is the flow's function."""

from collections.abc import Iterable
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.packs.flow_files import FlowFiles
from skillpin.packs.pack import FLOW_PACK, Skill
from skillpin.packs.registry import Registry
from skillpin.packs.snapshot import read_source


def root_of(flow: Path, folders: Iterable[Path]) -> Path:
    """Return the folder from which a flow imports its helpers: the project's folder of flows, or else its own."""
    return next((folder for folder in folders if folder != flow and flow.is_relative_to(folder)), flow.parent)


def function_of(files: FlowFiles, registry: Registry) -> Skill:
    """Return the skill that a flow's function is. The same files are imported once. Raises `CheckError`."""
    source = files.source()
    snapshot, _ = read_source(source)
    key = f"{FLOW_PACK} {files.path} {snapshot.digest}"
    if key not in registry.stored:
        pack = registry.reader.parse(source, snapshot)
        pack.in_place = False
        registry.stored.setdefault(key, pack)
    pack = registry.stored[key]
    if not pack.skills:
        raise CheckError(pack.faults)
    return next(iter(pack.skills.values()))
