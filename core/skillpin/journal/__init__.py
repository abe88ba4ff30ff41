"""The journal: the record of runs and their steps. These names are what a plugin needs to store it elsewhere.

A `Journal` only stores rows. Everything else is written once, above it:

- `step_rows` masks and encodes steps, `blobs` splits off their large values, and `writer` commits them in groups;
- `grouping` says when it pays to let other steps join such a group;
- `reader` and `step_tree` turn rows into the `Run` that callers see;
- `blocks` reads runs in groups, whose sums `stats` keeps;
- `calls` splits a step's attempts into calls, and `searching` finds runs by those;
- `waiting` tries again while the journal is locked, without holding up an event loop;
- `topics`, `feedback`, `retention` and `archive` are the other things that a project does with it.
"""

from skillpin.disk.state_folder import StateFolder
from skillpin.journal.blocks import RunBlock
from skillpin.journal.calls import EndedCall, ended_calls
from skillpin.journal.interface import Journal, JournalBusyError, JournalError
from skillpin.journal.memory import InMemoryJournal
from skillpin.journal.rows import BlockRow, MessageRow, QuestionRow, RunRow, StepRow

__all__ = [
    "BlockRow",
    "EndedCall",
    "InMemoryJournal",
    "Journal",
    "JournalBusyError",
    "JournalError",
    "MessageRow",
    "QuestionRow",
    "RunBlock",
    "RunRow",
    "StateFolder",
    "StepRow",
    "ended_calls",
]
