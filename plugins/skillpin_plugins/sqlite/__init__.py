"""Stores the journal in `runs.db`, a SQLite file in the state folder.

- `journal` has the SQL of each operation, and `blocks` that of the blocks whose sums `stats` keeps;
- `database` shares the one connection among threads, and never waits for another process's lock;
- `journal_file` notices when the files are deleted or damaged while they are open;
- `schema` has the tables and the format's number, and `errors` says what SQLite's failures mean to a user.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    from skillpin.journal import Journal, StateFolder


@skillpin.hookimpl(trylast=True)
def skillpin_journal(state_folder: StateFolder) -> Journal:
    """Offer the SQLite journal. It comes last, so that any other plugin's is preferred."""
    from skillpin_plugins.sqlite.journal import SQLiteJournal

    return SQLiteJournal(state_folder)
