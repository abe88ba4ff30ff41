"""Asks the plugins where a project's runs are stored, and where they run."""

from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.engines.engine import Engine
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.journal.interface import Journal
from skillpin.plugins import Plugins
from skillpin.workspace.settings import Settings

NO_JOURNAL = Fault(
    "no-journal",
    "no plugin stores the journal, so runs are kept only in memory: once this process ends, a run cannot be resumed, "
    "and its id no longer prevents a second side effect",
    "Switch the plugin `sqlite` on, or install another journal.",
    severity="warning",
)


def find_journal(plugins: Plugins, root: Path, state_folder: StateFolder, settings: Settings) -> Journal | None:
    """Return the first journal that a plugin offers.

    If a plugin fails, this raises `CheckError`: runs that are meant for its journal must not go to another.
    """
    faults: list[Fault] = []
    journals = plugins.call("skillpin_journal", faults, root=root, state_folder=state_folder, settings=settings.data)
    if faults:
        raise CheckError(faults)
    return journals[0] if journals else None


def find_engine(plugins: Plugins, root: Path, settings: Settings) -> Engine | None:
    """Return the engine that a plugin offers.

    If a plugin fails, or two offer one, this raises `CheckError`: runs that are meant for an engine must not stay here.
    """
    faults: list[Fault] = []
    engines = plugins.call("skillpin_engine", faults, root=root, settings=settings.data)
    if len(engines) > 1:
        names = " and ".join(type(engine).__module__ for engine in engines)
        hint = "Keep one under `engine` in skillpin.yaml."
        faults.append(Fault("duplicate-engine", f"{names} both offer an engine for this project", hint))
    if faults:
        raise CheckError(faults)
    return engines[0] if engines else None
