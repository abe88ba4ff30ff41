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

IMPORT_TIMEOUT = 3.0

Check = Callable[[], list[Fault]]


def in_background(check: Check) -> Future[list[Fault]]:
    """Start a check that may import packs, and wait for it for `IMPORT_TIMEOUT` seconds at most."""
    outcome: Future[list[Fault]] = Future()

    def work() -> None:
        this_thread.is_disposable = True
        try:
            outcome.set_result(check())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="skillpin-import", daemon=True).start()
    wait([outcome], IMPORT_TIMEOUT)
    return outcome


@dataclass
class _Import:
    """The packs of one name that are being imported, and the faults that this will give."""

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
        """The packs that are kept."""
        return {pack for pending in self._imports.values() for pack in pending.packs}

    def faults(self, check: Check, name: str = "", packs: Collection[Pack] = ()) -> list[Fault] | None:
        """Run `check` and return its faults, or None if it still runs. The `packs` called `name` are then kept."""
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

    def same_pack(self, pack: Pack, ignored: Collection[Path], has_installs: bool) -> Pack | None:
        """Return the pack that is kept, if `pack` is the same but for the `ignored` files."""
        earlier = self._imports.get(pack.name)
        for kept in earlier.packs if earlier else ():
            if kept.source != pack.source or kept.kinds is not pack.kinds:
                continue
            if not kept.provided.has_same_config(pack.provided):
                continue
            if has_installs and kept.errors():  # It may have lacked a library.
                continue
            if all(pack.source.folder / file in ignored for file in differences(kept.files, pack.files)):
                return kept
        return None

    def keep_only(self, wanted: Collection[Pack]) -> None:
        """Release the packs that have gone live, or that a later edit has superseded."""
        for name, pending in list(self._imports.items()):
            if not all(pack in wanted for pack in pending.packs):
                self._forget(name, keeping=wanted)

    def _forget(self, name: str, keeping: Collection[Pack]) -> None:
        if earlier := self._imports.pop(name, None):
            unwanted = [pack for pack in earlier.packs if pack not in keeping]
            # A pack cannot be unloaded while it is being imported.
            earlier.outcome.add_done_callback(lambda _: self._discard(unwanted))


def still_importing(what: str, place: Path) -> Fault:
    """Return the fault of an edit whose import has not ended."""
    message = f"importing {what} takes over {IMPORT_TIMEOUT:g} s, so the edit is not live yet"
    hint = "It goes live when the import ends. If that hangs, move slow work out of the top of the modules, and save."
    return Fault("slow-import", message, hint, str(place))
