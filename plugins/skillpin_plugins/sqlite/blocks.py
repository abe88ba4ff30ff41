"""Divides the runs into blocks by their rowids, and stamps each block by what its rows hold.

Nothing is stored for this, so recording a run pays nothing for it, and it makes no difference who wrote the file.
"""

import json
import sqlite3
import struct

from skillpin.journal import BlockRow

BLOCK_SIZE = 64

# A run that has ended changes only by being resumed, which gives it another `ended`, or by being deleted. The exception
# is the copy of a run that an engine has terminated: its steps may come later.
_DESCRIBE = """
SELECT count(*), min(started), max(started), total(started), total(ended - started), group_concat(
    CASE WHEN status = 'succeeded' THEN NULL
    WHEN status NOT IN ('failed', 'cancelled') OR (owner NOTNULL AND instr(error, '"terminated"')) THEN json_quote(id)
    END
) FROM runs WHERE rowid >= ? AND rowid < ?
"""


def rowids_of(number: int) -> tuple[int, int]:
    """Return the first rowid of a block, and that of the next."""
    return number * BLOCK_SIZE, (number + 1) * BLOCK_SIZE


def read_blocks(connection: sqlite3.Connection, limit: int, before: int | None) -> list[BlockRow]:
    """Return blocks that have runs, the last first."""
    blocks: list[BlockRow] = []
    number = _last_block(connection, before)
    while number >= 0 and len(blocks) < limit:
        runs, earliest, latest, starts, lengths, quoted = connection.execute(_DESCRIBE, rowids_of(number)).fetchone()
        if not runs:
            number = _last_block(connection, number)
            continue
        stamp = struct.pack("<2q4d", number, runs, earliest, latest, starts, lengths) + (quoted or "").encode()
        unsettled = json.loads(f"[{quoted}]") if quoted else []
        blocks.append(BlockRow(number, runs, earliest, latest, stamp, unsettled))
        number -= 1
    return blocks


def _last_block(connection: sqlite3.Connection, before: int | None) -> int:
    """Return the highest number of a block with runs, below `before` if that is given. Return -1 if there is none."""
    if before is None:
        (rowid,) = connection.execute("SELECT max(rowid) FROM runs").fetchone()
    else:
        (rowid,) = connection.execute("SELECT max(rowid) FROM runs WHERE rowid < ?", (before * BLOCK_SIZE,)).fetchone()
    return -1 if rowid is None else int(rowid // BLOCK_SIZE)
