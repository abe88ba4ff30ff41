"""Asks the plugins where a project's runs and files are stored, and where they run."""

import os
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.engines.engine import Engine
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.file_store.folder import FolderStorage
from skillpin.file_store.storage import FileStorage
from skillpin.file_store.store import FileStore
from skillpin.journal.interface import Journal
from skillpin.plugins import Plugins
from skillpin.values import fingerprint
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


def open_file_store(
    plugins: Plugins, root: Path, state_folder: StateFolder, settings: Settings, engine: Engine | None
) -> FileStore:
    """Return the project's file store. Raises `CheckError`, since files must not go to another than is meant."""
    url = (settings.data.get("files") or {}).get("url")
    storage = _find_storage(plugins, root, settings, url) if url else None
    return FileStore(state_folder, storage, engine_scope=f"engine-{fingerprint(engine.identity)}" if engine else None)


def _find_storage(plugins: Plugins, root: Path, settings: Settings, url: str) -> FileStorage:
    if "://" not in url:
        return FolderStorage((root / os.path.expanduser(url)).resolve())
    faults: list[Fault] = []
    storages: list[FileStorage] = plugins.call("skillpin_file_storage", faults, url=url, settings=settings.data)
    if not storages and not faults:
        assert settings.node
        message = f'no plugin stores files at "{url.partition("://")[0]}://"'
        hint = "Give a folder's path, or s3://bucket/prefix."
        faults.append(settings.node.descend(("files", "url")).fault("bad-value", message, hint))
    if faults:
        raise CheckError(faults)
    return storages[0]
