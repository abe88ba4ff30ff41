"""What people think of a step's result."""

import time
from typing import Any

from skillpin.errors import CheckError
from skillpin.execution.ownership import current_user
from skillpin.faults import Fault
from skillpin.journal.journal import Journal, dumps
from skillpin.journal.reader import RunReader
from skillpin.journal.step_tree import timestamp
from skillpin.records import Json
from skillpin.schemas.fields import Fields, in_words
from skillpin.schemas.validation import problems
from skillpin.values import NotJsonError, freeze, from_json


def record_verdict(journal: Journal, run_id: str, path: str | None, opinion: Json) -> Json:
    """`opinion` has `tag`, `fix`, `note` and `by`. A run of one step needs no `path`."""
    history = RunReader(journal)
    run, stored = history.run(run_id, whole=False), history.stored(run_id)
    assert stored
    if not path and len(run.steps) > 1:
        raise CheckError(Fault("unknown-step", "the run has several steps", f"Name one: {', '.join(run.steps)}."))
    path = path or next(iter(run.steps))
    step = history.step(run_id, path, None, 0, 0)
    if "total" in step or "role" in step:
        meant = f"{path}[0]" if "total" in step else path.rpartition(".")[0]
        raise CheckError(
            Fault("unknown-step", "a verdict is about one result of a skill", f"Name a step such as {meant}.")
        )
    if not opinion["tag"].strip():
        raise CheckError(Fault("bad-value", "the tag is empty", "Give a word or two, such as wrong-total or good."))
    if step["inputs"] is None and path in run.steps and step["uses"] == run.flow:  # After `record: summary`.
        step |= {"inputs": run.inputs, "outputs": run.outputs}
    if opinion["fix"] is not None:
        opinion["fix"] = _fitting(opinion["fix"], stored.program["lock"]["pins"].get(step["uses"]), step)
    verdict = {
        "run_id": run_id,
        "step": path,
        **{key: step[key] for key in ("uses", "digest", "inputs", "outputs")},
        **journal.secrets.mask(opinion),
        "tag": "-".join(opinion["tag"].lower().replace("_", " ").split()),
        "by": opinion["by"] or current_user(),
        "at": timestamp(time.time()),
    }
    with journal.transaction() as database:
        database.execute("INSERT INTO verdicts VALUES (?, ?, ?)", (run_id, step["uses"], dumps(verdict)))
    return verdict


def _fitting(given: Any, entry: Json | None, step: Json) -> Json:
    """A fix may be partial. One that does not name outputs is the value of the only one."""
    if step["inputs"] is None or not entry:  # `resume --latest` may have moved the run to other versions.
        hint = "Leave out the fix, or set `record: full` and run it again."
        raise CheckError(Fault("not-recorded", "the journal does not have this step's inputs and contract", hint))
    outputs = Fields(entry["contract"]["outputs"])
    is_named = isinstance(given, dict) and given.keys() <= set(outputs.names)
    try:
        fix = freeze({outputs.names[0]: given} if len(outputs.names) == 1 and not is_named else given)[0]
        found = [each for each in problems(outputs.validator, fix) if each.keyword != "required" or len(each.path) > 1]
        flaws = [in_words("output", each) if each.path else each.text for each in found[:5]] or ["it is empty"] * (
            not fix
        )
    except NotJsonError as error:
        flaws = [str(error)]
    if flaws:
        hint = f"Give some of the outputs of {step['uses']} by name: {', '.join(outputs.names)}."
        raise CheckError(Fault("bad-fix", f"the fix does not fit: {'; '.join(flaws)}", hint))
    return fix  # type: ignore[no-any-return]


def read_verdicts(journal: Journal, pin: str | None, run_id: str | None) -> list[Json]:
    """The oldest first. A `pin` without a version stands for all of them."""
    if not journal.exists():
        return []
    where = "(?1 ISNULL OR uses = ?1 OR instr(uses, ?1 || '@') = 1) AND (?2 ISNULL OR run = ?2)"
    query = f"SELECT content FROM verdicts WHERE {where}"
    with journal.reading() as database:
        return [from_json(content) for (content,) in database.execute(f"{query} ORDER BY rowid", (pin, run_id))]
