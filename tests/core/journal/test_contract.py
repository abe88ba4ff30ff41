"""What every `Journal` must do. To test another one, add it to the fixture."""

import threading

import pytest

from skillpin.journal import InMemoryJournal, MessageRow, QuestionRow, RunRow, StateFolder, StepRow
from skillpin.journal.waiting import retry_blocking
from skillpin_plugins.sqlite.journal import SQLiteJournal

PATHS = ["a", "a.b", "a.b.c", "a.b[0]", "a[0]", "a[0].x", "a[10]", "a[2]", "ab", "é"]


@pytest.fixture(params=["sqlite", "memory"])
def journal(request, tmp_path):
    opened = SQLiteJournal(StateFolder(tmp_path / "state")) if request.param == "sqlite" else InMemoryJournal()
    opened.configure(durability="normal", on_loss=pytest.fail)
    yield opened
    opened.close()


def run(run_id, **fields):
    return RunRow(run_id, "flow", "running", "me", "/here", "program", 1.5)._replace(**fields)


def step(path, status="succeeded"):
    return StepRow(path, status, "demo/it@1.0.0", "digest", 1, 1.5, inputs='{"a":1}', outputs='{"b":2}')


def question(key, **fields):
    return QuestionRow("r", key, "q1", "a", '{"question":"Sure?"}', 1.5)._replace(**fields)


def filled(row_type):
    """A row with another value in each field, so that a field that is dropped or swapped shows."""
    numbers = {"started", "ended", "asked", "answered", "attempts", "is_cancelled"}
    return row_type(*(place if name in numbers else f"the {name}" for place, name in enumerate(row_type._fields)))


def ids(runs):
    return "".join(row.id for row in runs)


def paths(steps):
    return [row.path for row in steps]


def test_every_field_of_every_row_comes_back(journal):
    """If this fails after you added a field in journal/rows.py, see "Adding a column" in docs/formats.md."""
    journal.add_run(filled(RunRow))
    journal.put_steps("r", [filled(StepRow)])
    journal.put_question(filled(QuestionRow))
    assert journal.get_run("the id") == filled(RunRow)
    assert journal.get_step("r", "the path") == filled(StepRow)
    assert journal.get_question("the run", "the key") == filled(QuestionRow)


def test_an_empty_journal_has_nothing_and_reading_creates_nothing(journal, tmp_path):
    assert journal.get_run("r") is None
    assert journal.get_step("r", "a") is None
    assert journal.get_blob("r", "hash") is None
    assert journal.get_program("hash") is None
    assert journal.get_question("r", "key") is None
    assert journal.list_runs(10, statuses=["paused"]) == []
    assert journal.list_steps("r") == []
    assert journal.list_messages("topic") == []
    assert journal.list_verdicts() == []
    assert journal.count_answers("r") == 0
    assert journal.count_items("r", "a") == {}
    assert list(tmp_path.iterdir()) == []


def test_an_id_is_taken_once(journal):
    assert journal.add_run(run("r", flow="first"))
    assert not journal.add_run(run("r", flow="second"))
    assert journal.get_run("r").flow == "first"


def test_an_update_changes_only_its_fields_and_its_run(journal):
    journal.add_run(run("a"))
    journal.add_run(run("b"))
    journal.update_run("a", status="paused", owner=None)
    journal.update_run("unknown", status="paused")
    assert journal.list_runs(10) == [run("b"), run("a", status="paused", owner=None)]
    with pytest.raises((ValueError, TypeError)):
        journal.update_run("a", colour="red")


def test_runs_are_listed_newest_first_by_flow_status_and_page(journal):
    for run_id, flow, status in [("d", "x", "failed"), ("c", "y", "paused"), ("b", "x", "succeeded"), ("a", "z", "failed")]:  # fmt: skip
        journal.add_run(run(run_id, flow=flow, status=status, inputs="{}"))
    assert ids(journal.list_runs(10)) == "abcd"
    assert ids(journal.list_runs(2)) == "ab"
    assert ids(journal.list_runs(10, before="b")) == "cd"
    assert ids(journal.list_runs(10, before="unknown")) == ""
    assert ids(journal.list_runs(10, flows=["x", "y"])) == "bcd"
    assert ids(journal.list_runs(10, flows=[])) == ""
    assert ids(journal.list_runs(10, statuses=["failed", "paused"])) == "acd"
    assert ids(journal.list_runs(10, statuses=["succeeded"])) == "b"
    assert ids(journal.list_runs(1, flows=["x"], statuses=["failed"], before="a")) == "d"
    assert journal.list_runs(1)[0].inputs is None
    assert journal.list_flows() == ["x", "y", "z"]


def test_ended_runs_are_listed_oldest_first(journal):
    for run_id, status, ended in [("b", "failed", 1), ("a", "failed", 2), ("late", "failed", 9), ("other", "interrupted", 1), ("open", "failed", None)]:  # fmt: skip
        journal.add_run(run(run_id, status=status, ended=ended))
    assert journal.list_ended_runs(["failed", "succeeded"], 5) == ["b", "a"]


def test_a_deleted_run_leaves_only_its_verdicts(journal):
    for run_id in ("r", "other"):
        journal.add_run(run(run_id))
        journal.put_steps(run_id, [step("a")])
    journal.add_blobs("r", {"hash": b"1"})
    journal.put_question(question("key"))
    journal.add_verdict("r", "demo/it@1.0.0", "{}")
    journal.delete_run("r")
    assert journal.get_run("r") is None
    assert journal.list_steps("r") == []
    assert journal.get_blob("r", "hash") is None
    assert journal.list_questions("r") == []
    assert journal.list_verdicts() == ["{}"]
    assert journal.list_steps("other") == [step("a")]


def test_programs_stay_while_a_run_uses_them(journal):
    for status in ("succeeded", "cancelled", "failed", "paused"):
        journal.add_program(status, f"of {status}")
        journal.add_run(run(status, status=status, program=status))
    journal.add_program("failed", "another")
    journal.add_program("unused", "of none")
    journal.prune(0)
    assert sorted(journal.list_resumable_programs()) == ["of failed", "of paused"]
    assert journal.get_program("succeeded") == "of succeeded"
    assert journal.get_program("unused") is None


def test_the_last_step_with_a_path_wins(journal):
    journal.put_steps("r", [step("a", "running")])
    journal.put_steps("r", [step("a", "retrying"), step("a", "failed")])
    journal.put_steps("r", [])
    assert journal.list_steps("r") == [step("a", "failed")]


@pytest.mark.parametrize(
    ("prefix", "stop_at", "expected"),
    [
        ("", "", sorted(PATHS)),
        ("", "[", ["a", "a.b", "a.b.c", "ab", "é"]),
        ("", ".[", ["a", "ab", "é"]),
        ("a.", "", ["a.b", "a.b.c", "a.b[0]"]),
        ("a[", ".", ["a[0]", "a[10]", "a[2]"]),
        ("a[0].", "[", ["a[0].x"]),
        ("b", "", []),
    ],
)
def test_steps_are_listed_under_a_prefix(journal, prefix, stop_at, expected):
    journal.put_steps("r", [step(path) for path in reversed(PATHS)])
    journal.put_steps("other", [step("a.z")])
    assert paths(journal.list_steps("r", prefix, stop_at=stop_at)) == expected


def test_steps_can_be_listed_without_their_values(journal):
    journal.put_steps("r", [step("a")])
    assert journal.list_steps("r", values=False) == [step("a")._replace(inputs=None, outputs=None)]


def test_states_are_found_by_a_text_in_them(journal):
    journal.put_steps("r", [step("a"), step("a[0].x")._replace(state='{"tokens":1}'), step("b")._replace(state="{}")])
    journal.put_steps("other", [step("a")._replace(state='{"tokens":2}')])
    assert journal.list_states("r", '"tokens"') == ['{"tokens":1}']


def test_items_come_in_pages_by_index(journal):
    journal.put_steps("r", [step(path, "failed" if path == "a[2]" else "succeeded") for path in PATHS])
    assert paths(journal.list_items("r", "a", status=None, limit=9, offset=0)) == ["a[0]", "a[2]", "a[10]"]
    assert paths(journal.list_items("r", "a", status="succeeded", limit=1, offset=1)) == ["a[10]"]
    assert journal.list_items("r", "a", status=None, limit=0, offset=0) == []
    assert journal.count_items("r", "a") == {"succeeded": 2, "failed": 1}


def test_statuses_are_replaced_within_one_run(journal):
    journal.put_steps("r", [step("a", "running"), step("b", "paused"), step("c")])
    journal.put_steps("other", [step("a", "running")])
    journal.replace_step_status("r", ["running", "paused"], "cancelled")
    assert journal.list_steps("r") == [step("a", "cancelled"), step("b", "cancelled"), step("c")]
    assert journal.get_step("other", "a").status == "running"


def test_blobs_belong_to_one_run(journal):
    journal.add_blobs("r", {"x": b"1", "y": b"2"})
    journal.add_blobs("r", {"x": b"again"})
    journal.add_blobs("other", {"y": b"3"})
    journal.delete_blobs("r", keep=["x"])
    assert journal.get_blob("r", "x") == b"1"
    assert journal.get_blob("r", "y") is None
    assert journal.get_blob("other", "y") == b"3"


def test_questions_are_answered_and_withdrawn(journal):
    for key in "cba":
        journal.put_question(question(key))
    answered = question("b", answer="true", answered=2.5, who="ada")
    journal.put_question(answered)
    journal.delete_questions("r", ["c", "unknown"])
    assert journal.list_questions("r") == [question("a"), answered]
    assert journal.count_answers("r") == 1


def test_verdicts_are_found_by_pin_and_by_run(journal):
    for run_id, uses in [("r", "demo/it@2.0.0"), ("s", "demo/it@1.0.0"), ("r", "demo/item@1.0.0")]:
        journal.add_verdict(run_id, uses, uses)
    assert journal.list_verdicts(pin="demo/it") == ["demo/it@2.0.0", "demo/it@1.0.0"]
    assert journal.list_verdicts(pin="demo/it@1.0.0") == ["demo/it@1.0.0"]
    assert journal.list_verdicts(run_id="r") == ["demo/it@2.0.0", "demo/item@1.0.0"]


def test_a_reader_gets_each_message_once_and_never_moves_back(journal):
    for topic, key in [("t", "a"), ("other", "a"), ("t", "b"), ("t", "a")]:
        journal.add_message(topic, key, 1.5, key)
    assert journal.list_messages("t") == [MessageRow(1, 1.5, "a"), MessageRow(3, 1.5, "b")]
    assert len(journal.list_messages("t", reader="me", limit=1)) == 1
    journal.acknowledge("t", "me", 1)
    journal.acknowledge("t", "me", 0)
    assert journal.list_messages("t", reader="me") == [MessageRow(3, 1.5, "b")]
    assert len(journal.list_messages("t", reader="you")) == 2


def test_the_position_of_a_pruned_message_is_not_used_again(journal):
    journal.add_message("t", "old", 1, "old")
    journal.prune(2)
    journal.add_message("t", "new", 3, "new")
    assert journal.list_messages("t") == [MessageRow(2, 3, "new")]


def test_a_readers_position_outlasts_pruning(journal):
    assert journal.get_position("t", "me") is None
    journal.acknowledge("t", "me", 7)
    journal.prune(9e9)
    assert journal.get_position("t", "me") == 7


def test_only_paused_runs_of_no_engine_are_due(journal):
    for name, wakes in {"a": 5, "b": 9, "c": 2}.items():
        journal.add_run(run(name, status="paused", owner=None, state=f'{{"wakes":{wakes}}}'))
    journal.add_run(run("d", status="paused", owner="engine", state='{"wakes":1}'))
    journal.add_run(run("e", status="failed", state='{"wakes":1}'))
    journal.add_run(run("f", status="paused"))
    assert journal.list_due_runs(5) == ["a", "c"]


def test_a_transaction_that_raises_changes_nothing(journal):
    for run_id in "ab":
        journal.add_run(run(run_id))
    journal.put_steps("a", [step("kept")])

    def change_everything():
        with journal.transaction():
            journal.add_run(run("c"))
            journal.update_run("b", status="failed")
            journal.put_steps("a", [step("kept", "failed"), step("new")])
            journal.add_blobs("b", {"hash": b"1"})
            journal.delete_run("a")
            assert ids(journal.list_runs(10)) == "cb"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        change_everything()
    assert journal.list_runs(10) == [run("b"), run("a")]
    assert journal.list_steps("a") == [step("kept")]
    assert journal.get_blob("b", "hash") is None


def test_transactions_of_several_threads_lose_no_update(journal):
    journal.add_run(run("r"))

    def add_one():
        with journal.transaction():
            journal.update_run("r", asked=journal.get_run("r").asked + 1)

    threads = [threading.Thread(target=lambda: [retry_blocking(add_one) for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert journal.get_run("r").asked == 200


def test_halving_finds_every_run_of_some_flows_and_programs_once(journal):
    for number in range(40):
        journal.add_run(run(f"{number:02}", flow="abc"[number % 3], program="old" if number < 10 else "new"))

    def between(after, before, programs):
        middle = journal.get_middle_run(["a", "b"], programs=programs, after=after, before=before)
        if not middle:
            return []
        return [*between(after, middle.id, programs), int(middle.id), *between(middle.id, before, programs)]

    assert between(None, None, None) == [number for number in range(40) if number % 3 < 2]
    assert between(None, None, {"old"}) == [0, 1, 3, 4, 6, 7, 9]
    assert 15 <= int(journal.get_middle_run(["a"], programs=None, after=None, before=None).id) <= 24
    assert between("dropped", None, None) == between(None, "dropped", None) == []


def test_programs_are_found_by_a_text(journal):
    for name in ("demo/a", "demo/b"):
        journal.add_program(name[-1], f'{{"pins": "{name}"}}')
        journal.add_run(run(name, program=name[-1]))
    assert journal.find_programs('"demo/a') == {"a": '{"pins": "demo/a"}'}


def test_blocks_hold_every_run_once_and_a_stamp_follows_its_runs(journal):
    for number in range(200):
        journal.add_run(run(f"r,{number}", status="failed", started=number, ended=number + 1))
    before = journal.list_blocks(999)
    if isinstance(journal, InMemoryJournal):  # Blocks are optional.
        assert before is None
        return
    held = [row.started for block in before for row in journal.list_block(block.number)]
    assert sorted(held) == list(range(200))
    assert journal.list_blocks(1, before=before[0].number) == before[1:2]
    journal.update_run("r,0", ended=2)
    journal.update_run("r,199", status="running", ended=None)
    after = journal.list_blocks(999)
    assert after[1:-1] == before[1:-1]
    assert after[-1].stamp != before[-1].stamp
    assert after[0].unsettled == ["r,199"]
