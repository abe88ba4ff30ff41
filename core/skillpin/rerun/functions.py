"""Plans the rerun of what a function has made through `use` and `ctx.step`."""

from collections.abc import Iterable

from skillpin.journal.rows import StepRow
from skillpin.rerun.earlier import state_of
from skillpin.rerun.target import Target


def forced_calls(rows: Iterable[StepRow], target: Target | None) -> dict[str, str]:
    """Return, by path, why a call must run again: `--from` has its name, or it began after one that has had ended."""
    if not target:
        return {}
    calls = {row: state_of(row).get("name") for row in rows}
    named = [row for row, name in calls.items() if name and target.names_call(row.path, name)]
    first_end = min((row.ended or float("inf") for row in named), default=float("inf"))
    later = (row for row in calls if state_of(row).get("turn", row.started) >= first_end)
    forced = {row.path: f'it came after step "{target.text}"' for row in later}
    return forced | {row.path: "--from names it" for row in named}
