"""A journal together with what a project keeps beside it: its writer, its reader, and the runs that it owns."""

from collections.abc import Callable

from skillpin.disk.state_folder import StateFolder
from skillpin.file_store.layout import Holder
from skillpin.file_store.run_files import RunFiles, TrialFiles
from skillpin.file_store.store import FileStore
from skillpin.journal.interface import Journal, JournalError
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.reader import RunReader
from skillpin.journal.rows import ENGINE_OWNER, RunRow
from skillpin.journal.step_tree import timestamp
from skillpin.journal.writer import BatchingWriter
from skillpin.masking.secrets import Secrets
from skillpin.state import Interruption


class ProjectJournal:
    """The journal as one project uses it.

    Attributes:
        storage: The plugin's journal, or one in memory.
        files: Where the bytes of its runs' files are.
        summarises: Whether the settings say `record: summary`.
        active: The runs that this project is driving. Each has a function, for any thread, that makes it look for
            a cancel or an answer.
        reserved: The runs that are stored as this project's, or are about to be, while nothing drives them.
        interruption: What it means when the task that drives one of its runs is cancelled.
    """

    def __init__(self, storage: Journal, state_folder: StateFolder, secrets: Secrets, files: FileStore) -> None:
        self.storage = storage
        self.state_folder = state_folder
        self.writer = BatchingWriter(storage, secrets)
        self.files = files
        self.reader = RunReader(storage, self.is_owned, self.files_of)
        self.summarises = False
        self.active: dict[str, Callable[[], object]] = {}
        self.reserved: set[str] = set()
        self.interruption: Interruption = "on-purpose"

    def configure(self, durability: str, *, summarises: bool) -> None:
        """Apply the project's settings."""
        self.summarises = summarises
        self.files.configure(durability)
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

    def files_of(self, run_id: str, started: float) -> RunFiles:
        """Return the files of the run that has this id and started at this time."""
        return RunFiles(self.files, Holder.of_run(run_id, timestamp(started)))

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


class TrialJournal(ProjectJournal):
    """The journal of one trial, in memory. Its files stay out of the store."""

    def __init__(self, beside: ProjectJournal, secrets: Secrets) -> None:
        self._files = TrialFiles(beside.files)
        super().__init__(InMemoryJournal(), beside.state_folder, secrets, beside.files)

    def files_of(self, run_id: str, started: float) -> RunFiles:
        """Return the trial's files."""
        return self._files
