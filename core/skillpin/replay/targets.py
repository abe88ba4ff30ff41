"""Finds what `replay` is to run: a flow file or a skill, on today's code or on that of `--with`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors, shown_path
from skillpin.flows.flow import Flow
from skillpin.packs.pack import Pack
from skillpin.packs.registry import LazyPack
from skillpin.pins import Pin, is_version, newest, version_key
from skillpin.replay.candidates import candidate_pack
from skillpin.replay.untried import Untried, doubt_of, warning_of
from skillpin.versions.moves import FlowMoves
from skillpin.versions.python_moves import PythonMoves
from skillpin.workspace.workspace import StrPath, Workspace


@dataclass(frozen=True)
class Target:
    """What a replay runs.

    Attributes:
        flow: Today's flow, or the skill that the recorded calls are made on.
        pin: The pin whose recorded calls are replayed, or None for the runs of a flow file.
        faults: Warnings about what is, or is not, being tried.
        doubt: Why no case that gives the same result is evidence, if that is so.
    """

    flow: Flow
    pin: str | None
    faults: list[Fault]
    doubt: str | None = None


@contextmanager
def open_target(workspace: Workspace, target: StrPath, code: StrPath | None) -> Iterator[Target]:
    """Load a replay's target, and release the pack of `--with` afterwards. Raises `CheckError`.

    Args:
        target: A flow file, or a pin whose version may be left out.
        code: A pin, a pack's folder or a wheel.
    """
    workspace = workspace.under(workspace.registry.lock)
    path = workspace.flow_file(target)
    names_pin = code is not None and not os.path.exists(code) and Pin.parse(os.fspath(code))
    with ExitStack() as cleanup:
        pack = None
        faults: list[Fault] = []
        untried: list[Untried] = []
        if code is not None and not names_pin:
            source = cleanup.enter_context(candidate_pack(workspace, Path(code), untried))
            if untried:
                faults.append(warning_of(untried, Path(code)))
            lazy = LazyPack.at(source, workspace.registry.reader)
            pack = lazy.pack
            cleanup.callback(pack.close)
            if has_errors(pack.faults):
                raise CheckError(pack.faults)
            registry = replace(workspace.registry, found={**workspace.registry.found, pack.name: [lazy]})
            workspace = replace(workspace, registry=registry)

        if path and names_pin:
            hint = "Give a pack's folder or a wheel. Or move the pin in the file, or use `upgrade --replay --dry-run`."
            raise CheckError(Fault("usage", "a flow is replayed on today's file, so --with cannot name a pin", hint))
        if path:
            flow = _flow_on(workspace, path, pack, faults) if pack else workspace.flow(path)
            pin = None
        else:
            pin = _recorded_pin(os.fspath(target))
            flow = _skill_on(workspace, names_pin or pin._replace(version=""), pack)
        if has_errors(flow.faults):
            raise CheckError(flow.faults)
        yield Target(flow, str(pin) if pin else None, [*flow.faults, *faults], doubt_of(untried, flow))


def _recorded_pin(text: str) -> Pin:
    pin = Pin.parse(text)
    if not pin or (pin.version and not is_version(pin.version)):
        raise CheckError(
            Fault("bad-pin", f'"{text}" is not a pin', "Write pack/skill@1.2.0, or leave out the version.")
        )
    return pin


def _skill_on(workspace: Workspace, pin: Pin, pack: Pack | None) -> Flow:
    """Return a skill on the newest code that there is for it. Without a version, that is its newest one."""
    if pack:
        versions = [other.version for other in pack.skills if other.name == pin.name]
        if not versions:
            message = f'pack "{pack.name}" {pack.version} has no skill {pin.name}'
            raise CheckError(Fault("unknown-skill", message, "Give the folder or the wheel of its own pack."))
        pin = pin._replace(version=newest(versions))
    pin = workspace.registry.newest(pin)
    lock = workspace.registry.lock
    locked = lock.snapshots.get(lock.pins[pin].digest or "") if pin in lock.pins else None
    for release in workspace.registry.packs(pin.pack, "released"):
        if locked and pin in release.skills and version_key(release.version) >= version_key(locked.version):
            workspace = workspace.under(lock.without([pin]))  # As `upgrade` would.
    return workspace.flow(str(pin))


def _flow_on(workspace: Workspace, path: Path, pack: Pack, faults: list[Fault]) -> Flow:
    """Return a flow on the code of this pack. A pin that it no longer offers moves, as `upgrade` would move it."""
    flow = workspace.flow(path, load=False)
    moves = (PythonMoves if flow.files else FlowMoves)(workspace, path, flow, pack.name)
    if not moves.pins():
        message = f'{shown_path(path)} uses no skill of pack "{pack.name}"'
        raise CheckError(Fault("nothing-there", message, "Give the folder or the wheel of a pack that it uses."))
    needed = {pin: target for pin, target in moves.moves.items() if pin not in pack.skills}
    for pin in sorted(moves.pins() - needed.keys()):
        if pin not in pack.skills:
            causes = [reason.message for reason in moves.blocked[pin].reasons] if pin in moves.blocked else []
            message = f'pack "{pack.name}" {pack.version} has no {pin}, and no version that it can move to'
            raise CheckError(
                Fault("unknown-version", message, "\n".join([*causes, "Change the flow first."]), str(path))
            )
        if pin in moves.moves:
            message = f"the flow pins {pin}, so {moves.moves[pin]} of that pack was not tried"
            hint = f"Try it with `skillpin replay {pin} --with ...`, or move the pin in the file."
            faults.append(Fault("not-replayed", message, hint, str(path), severity="warning"))
    return workspace.edited_flow(path, moves.contents(needed))
