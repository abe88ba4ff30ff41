"""Reading a run while its owner writes it."""

from skillpin.journal import InMemoryJournal, RunRow
from skillpin.journal.reader import RunReader
from skillpin.journal.waiting import retry_blocking


def test_a_run_that_ends_while_it_is_read_is_not_taken_for_interrupted():
    journal = InMemoryJournal()
    journal.add_run(RunRow("r", "flow", "running", "owner", "/here", "program", 1.5))

    def end_and_let_go(run):
        journal.update_run("r", status="failed", owner=None, ended=2.5)
        return False

    runs = retry_blocking(RunReader(journal, end_and_let_go).runs, 10)
    assert [run.status for run in runs] == ["failed"]
