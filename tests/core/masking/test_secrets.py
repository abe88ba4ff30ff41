"""No part of a secret gets out, however its text was cut, and the host program's logging stays its own."""

import asyncio
import hashlib
import logging
import sqlite3
import threading
from contextlib import closing

import pytest

import skillpin

SECRET = (hashlib.sha256(b"a").hexdigest() + hashlib.sha256(b"b").hexdigest())[:100]

LEAKS = """
import logging, reprlib, threading, warnings, pydantic, skillpin

class Account(pydantic.BaseModel):
    number: int

class Doomed:
    def __init__(self, key): self.key = key
    def __del__(self): raise ValueError(self.key)

def fail(key):
    raise ValueError(f"thread has {key}")

def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()

async def main(ctx: skillpin.Context):
    key = ctx.secret("KEY")
    ways = [
        lambda: ctx.call("demo/strict", {"n": key}),
        lambda: ctx.call("demo/strict", {"n": ["x" * 72 + key]}),
        lambda: ctx.call("demo/strict", {"other": key}),
        lambda: ctx.call("demo/strict", {"model": {"word": key}}),
        lambda: Account(number=key),
        lambda: Account(wrong={"token": key}),
        lambda: int(key * 3),
        lambda: fail(reprlib.repr(key)),
        lambda: fail(key[:40] + " was refused"),
    ]
    for way in ways:
        try:
            await way()
        except Exception as error:
            ctx.log.warning("caught %s", error)
    warnings.warn(f"warning has {key}")
    in_thread(fail, key)
    in_thread(logging.getLogger("library").warning, "library has %s", key)
    Doomed(key)
    Account(number=key)
"""
STRICT = """
import pydantic
class Model(pydantic.BaseModel):
    word: str
    @pydantic.field_validator("word")
    def short(cls, word): raise ValueError("too long")
def main(n=0, other="", model: Model | None = None): ...
"""
INPUTS = """
inputs:
  n: {type: integer, default: 0}
  other: {type: string, not: {minLength: 9}, default: ""}
  model: {type: [object, "null"], properties: {word: {type: string}}, required: [word], default: null}
"""


def parts_in(text, length=6):
    return [SECRET[at : at + length] for at in range(len(SECRET) - length + 1) if SECRET[at : at + length] in text]


def journal_text(project):
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db")) as journal:
        return "".join(journal.iterdump())


@pytest.mark.parametrize("isolation", ["", "isolation: process"])
def test_no_part_of_a_long_secret_is_printed_or_recorded(project, isolation):
    project.skill("strict", INPUTS, STRICT)
    project.skill("it", f"requires: demo/strict@1.0.0\n{isolation}", LEAKS)
    outcome = project("run", "demo/it", "--json", env={"KEY": SECRET})
    assert outcome.json["error"]["code"] == "exception"
    assert outcome.err.count("it: caught") == 9
    for way in ("warning", "thread", "library"):
        assert f"{way} has ***" in outcome.err
    assert parts_in(outcome.out + outcome.err + journal_text(project), 7) == []


def test_a_refused_input_of_a_run_does_not_show_a_secret(project, monkeypatch):
    monkeypatch.setenv("SKILLPIN_TOKEN", SECRET)
    project.skill("strict", INPUTS, STRICT)
    with pytest.raises(skillpin.CheckError) as refusal:
        project.run("demo/strict", n=SECRET)
    assert 'got a string: "***"' in str(refusal.value)


def test_the_warnings_of_a_paused_run_are_masked(project, monkeypatch):
    monkeypatch.setenv("SKILLPIN_TOKEN", SECRET)
    project.skill("none", "", "def main(): ...")
    flow = project.flow(
        """
        inputs: {key: string}
        steps:
          a: {uses: demo/none@1.0.0, checks: [{that: "${{ false }}", message: "${{ inputs.key }}", severity: warn}]}
          b: {uses: demo/none@1.0.0, needs: a, approve: "Sure?"}
        """
    )
    run = project.run(flow, key=SECRET)
    assert run.status == "paused"
    assert [warning["message"].endswith("***") for warning in run.warnings] == [True]


def test_text_that_only_resembles_a_secret_is_left_alone(project, monkeypatch):
    monkeypatch.setenv("SKILLPIN_TOKEN", "postgres://" + SECRET)
    with skillpin.Project(project.root) as opened:
        assert opened.mask("postgres://localhost is down... again") == "postgres://localhost is down... again"
        assert opened.mask(f"got {SECRET[20:50]}, and {SECRET[60:76]}.") == "got ***, and ***."


LOGS = """
import logging, threading, skillpin
def main(ctx: skillpin.Context):
    key = ctx.secret("KEY")
    logging.getLogger("library").warning("in the step %s", key)
    thread = threading.Thread(target=lambda: logging.getLogger("library").warning("in its thread %s", key))
    thread.start()
    thread.join()
"""


def test_the_hosts_logging_is_untouched_while_the_skills_is_masked(project, monkeypatch, caplog):
    monkeypatch.setenv("KEY", SECRET)
    project.skill("it", "", LOGS)
    hooks, error = (logging.getLogRecordFactory(), threading.excepthook), ValueError("the host's")
    with skillpin.Project(project.root) as opened, skillpin.Project(project.root) as second:
        asyncio.run(opened.run("demo/it"))
        logging.getLogger("host").error("order %s failed", 7, exc_info=error)
        logging.getLogger("skillpin.serve").error("refused %s", SECRET)
        run = asyncio.run(second.run("demo/it"))
        assert len(second.get_step(run.id, "it")["logs"]) == 1
    in_step, in_thread, hosts, ours = caplog.records[:4]
    assert hosts.args == (7,)
    assert hosts.exc_info[1] is error
    assert in_step.getMessage() == "in the step ***"
    assert in_thread.getMessage() == "in its thread ***"
    assert ours.getMessage() == "refused ***"
    assert (logging.getLogRecordFactory(), threading.excepthook) == hooks
