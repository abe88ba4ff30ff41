"""A journal together with what a project keeps beside it: its writer, its reader, and the runs that it owns."""

from collections.abc import Callable

from skillpin.disk.state_folder import StateFolder
from skillpin.journal.interface import Journal, JournalError
from skillpin.journal.reader import RunReader
from skillpin.journal.rows import ENGINE_OWNER, RunRow
from skillpin.journal.writer import BatchingWriter
from skillpin.masking.secrets import Secrets


class ProjectJournal:
    """The journal as one project uses it.

    Attributes:
        storage: The plugin's journal, or one in memory.
        summarises: Whether the settings say `record: summary`.
        active: The runs that this project is driving. Each has a function, for any thread, that makes it look for
            a cancel or an answer.
        reserved: The runs that are stored as this project's, or are about to be, while nothing drives them.
    """

    def __init__(self, storage: Journal, state_folder: StateFolder, secrets: Secrets) -> None:
        self.storage = storage
        self.state_folder = state_folder
        self.writer = BatchingWriter(storage, secrets)
        self.reader = RunReader(storage, self.is_owned)
        self.summarises = False
        self.active: dict[str, Callable[[], object]] = {}
        self.reserved: set[str] = set()

    def configure(self, durability: str, *, summarises: bool) -> None:
        """Apply the project's settings."""
        self.summarises = summarises
        self.storage.configure(durability=durability, on_loss=self._lose_active_runs)

    @property
    def owner(self) -> str:
        """The token with which this project marks the runs that it owns."""
        return self.state_folder.live.name

    def is_owned(self, run: RunRow) -> bool:
        """Return whether a run that is stored as running really is."""
        if not run.owner:
            return False
        if self.state_folder.is_own(run.owner):
            return run.id in self.reserved or run.id in self.active
        return run.owner == ENGINE_OWNER or self.state_folder.is_alive(run.owner)

    def notify_owner(self, run_id: str) -> bool:
        """If this project is driving the run, have it look for a cancel or an answer now, and return True."""
        poll = self.active.get(run_id)
        if poll:
            poll()
        return poll is not None

    def close(self) -> None:
        """Write what is left, and close the storage. This may block."""
        self.writer.close()
        self.storage.close()

    def _lose_active_runs(self, reason: JournalError) -> None:
        self.writer.lost |= dict.fromkeys(list(self.active), reason)
