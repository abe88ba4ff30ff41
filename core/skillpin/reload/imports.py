"""Imports edited packs on threads of their own, so that one which is slow or never ends holds nothing else up."""

import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

from skillpin.faults import Fault
from skillpin.packs.pack import Pack
from skillpin.packs.snapshot import differences
from skillpin.packs.surroundings import this_thread

PATIENCE = 3.0

Check = Callable[[], list[Fault]]


def in_background(check: Check) -> Future[list[Fault]]:
    """Start a check that may import packs, and wait for it for `PATIENCE` seconds at most."""
    outcome: Future[list[Fault]] = Future()

    def work() -> None:
        this_thread.is_disposable = True
        try:
            outcome.set_result(check())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="skillpin-import", daemon=True).start()
    wait([outcome], PATIENCE)
    return outcome


@dataclass
class _Import:
    packs: list[Pack]
    outcome: Future[list[Fault]]


class SlowImports:
    """Keeps the packs whose import outlasted its reload, so that a later reload can take them up.

    `wake` asks for that reload, and `discard` closes packs.
    """

    def __init__(self, wake: Callable[[], None], discard: Callable[[Iterable[Pack]], None]) -> None:
        self._wake = wake
        self._discard = discard
        self._imports: dict[str, _Import] = {}

    @property
    def packs(self) -> set[Pack]:
        return {pack for each in self._imports.values() for pack in each.packs}

    def faults(self, check: Check, name: str = "", packs: Collection[Pack] = ()) -> list[Fault] | None:
        """What `check` finds, or None if it is still at work. The `packs` called `name` are then kept."""
        earlier = self._imports.get(name)
        if earlier and set(earlier.packs) == set(packs) and not earlier.outcome.done():
            return None
        outcome = in_background(check)
        if outcome.done():
            return outcome.result()
        if packs:
            self._forget(name, keeping=packs)
            self._imports[name] = _Import(list(packs), outcome)
        outcome.add_done_callback(lambda _: self._wake())
        return None

    def twin(self, pack: Pack, ignored: Collection[Path], installs: bool) -> Pack | None:
        """The pack that is kept, if `pack` is the same but for the `ignored` files."""
        earlier = self._imports.get(pack.name)
        for kept in earlier.packs if earlier else ():
            if kept.source != pack.source or kept.kinds is not pack.kinds:
                continue
            if installs and kept.errors():  # It may have lacked a library.
                continue
            if all(pack.source.folder / file in ignored for file in differences(kept.files, pack.files)):
                return kept
        return None

    def keep_only(self, wanted: Collection[Pack]) -> None:
        """Let go of the packs that have gone live, or that a later edit has superseded."""
        for name, each in list(self._imports.items()):
            if not all(pack in wanted for pack in each.packs):
                self._forget(name, keeping=wanted)

    def _forget(self, name: str, keeping: Collection[Pack]) -> None:
        if earlier := self._imports.pop(name, None):
            unwanted = [pack for pack in earlier.packs if pack not in keeping]
            # A pack cannot be unloaded while it is being imported.
            earlier.outcome.add_done_callback(lambda _: self._discard(unwanted))


def still_importing(what: str, place: Path) -> Fault:
    message = f"importing {what} takes over {PATIENCE:g} s, so the edit is not live yet"
    hint = "It goes live when the import ends. If that hangs, move slow work out of the top of the modules, and save."
    return Fault("slow-import", message, hint, str(place))
