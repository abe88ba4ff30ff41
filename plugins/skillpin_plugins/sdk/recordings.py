"""Keeps the replies of models and remotes beside the examples, so that those run offline.

The recording of `skill.yaml` is `.recordings/skill.json` in the same folder. A name that starts with a dot is no part
of a pack, so writing there changes no digest and starts no reload. The files in its replies are in
`.recordings/skill.files/`, each under its hash.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import skillpin
from skillpin_plugins.sdk.files import files_in
from skillpin_plugins.sdk.recorded_files import RecordedFiles
from skillpin_plugins.sdk.remote.kind import NOUNS
from skillpin_plugins.sdk.tape import Exchange, Request, Tape, current_tape, hash_of

FORMAT = 1

_EXCHANGE = {
    "type": "object",
    "required": ["skill", "request"],
    "properties": {
        "request": {"type": "object"},
        "error": {"type": "object", "required": ["code", "message", "data"]},
    },
    "oneOf": [{"required": ["reply"]}, {"required": ["error"]}],
}
_ENTRY = {"type": "object", "required": ["replies"], "properties": {"replies": {"type": "array", "items": _EXCHANGE}}}
_FILE = {
    "type": "object",
    "required": ["format", "examples"],
    "properties": {"format": {"const": FORMAT}, "examples": {"type": "object", "additionalProperties": _ENTRY}},
}


class _Entry(TypedDict):
    """What is kept of one example. Its `name` is there for people."""

    name: str | None
    replies: list[Exchange]


class Recorder:
    """A plugin for `Project(plugins=...)` that plays recordings back or, with `record`, makes them.

    It serves one example at a time. `allow_writes` lets a recording call a remote that may write.

    Attributes:
        warnings: What could not be recorded as it was.
        saved: How many examples have been recorded.
    """

    def __init__(self, *, record: bool = False, allow_writes: bool = False) -> None:
        self.is_recording = record
        self.warnings: list[skillpin.Fault] = []
        self.saved = 0
        self._allow_writes = allow_writes
        self._tape: Tape | None = None

    @skillpin.hookimpl
    def skillpin_project_opened(self, project: skillpin.Project) -> None:
        """Keep the project, which knows the secrets and the effects."""
        self._project = project

    @skillpin.hookimpl
    def skillpin_middleware(self, skill: skillpin.Skill) -> skillpin.Middleware | None:
        """Wrap the skills that ask a model or a remote. Only a trial has a tape, and that goes without the cache."""
        if skill.kind == "prompt":
            return skillpin.skippable(self._around_prompt)
        return skillpin.skippable(self._around_remote) if skill.kind in NOUNS else None

    @contextmanager
    def tape_for(
        self, file: Path, example: skillpin.Example, skill: skillpin.Skill | None = None
    ) -> Iterator[Tape | None]:
        """Give the tape of an example in this file for the block, or None if it runs live. Raises `CheckError`."""
        entries = self._read(_recording_of(file, skill))
        self._files = RecordedFiles(_recording_of(file, skill))
        if entries or self.is_recording:
            entry = entries.get(_key(example))
            self._tape = Tape(entry["replies"] if entry else [], is_recording=self.is_recording)
        try:
            yield self._tape
        finally:
            self._tape = None

    def save(self, file: Path, flow: skillpin.Flow, example: skillpin.Example, tape: Tape, *, has_passed: bool) -> None:
        """Write an example's replies, unless something went wrong that would spoil them. Raises `CheckError`."""

        def warn(message: str, hint: str) -> None:
            fault = skillpin.Fault("recording-incomplete", message, hint, str(file), example.line, severity="warning")
            self.warnings.append(fault)

        refused = [] if has_passed else [exchange["skill"] for exchange in tape.taken if "error" in exchange]
        if failed := [*tape.unanswered, *refused]:
            warn(f"the example was not recorded, since {failed[0]} failed", "Mend that or mock it, and record again.")
        if failed or tape.problems:
            return
        if tape.taken and flow.skill and flow.skill.pack.source.origin != "working":
            warn(f"{flow.name} is not in a working pack, so nothing was recorded", "Record in the pack's source.")
            return
        replies = self._project.mask(tape.taken)
        if replies != tape.taken:
            warn("a reply holds a secret, which was masked", "The example may end otherwise when it is played back.")

        path = _recording_of(file, flow.skill)
        before = self._read(path)
        entries = {**before, _key(example): _Entry(name=example.name, replies=replies)}
        keys = (_key(each) for each in flow.examples)
        kept = {key: entries[key] for key in keys if key in entries and entries[key]["replies"]}
        files = RecordedFiles(path)
        files.add(file for _, file in files_in(tape.taken))
        if kept != before:
            _write(path, kept)
        files.keep_only(json.dumps(kept))
        self.saved += bool(replies)

    async def _around_prompt(self, call: skillpin.SkillCall, call_next: skillpin.CallNext) -> Any:
        token = current_tape.set(self._tape if call.attempt.run["is_trial"] else None)
        try:
            return await call_next(call)
        finally:
            current_tape.reset(token)

    async def _around_remote(self, call: skillpin.SkillCall, call_next: skillpin.CallNext) -> Any:
        tape, skill = self._tape, call.skill
        if not tape or not call.attempt.run["is_trial"]:
            return await call_next(call)
        parts = {
            "inputs": call.inputs,
            "contract": [skill.inputs.schema, skill.outputs.schema],
            "definition": [skill.kind, skill.spec, *map(skill.option, ("result", "rename", "errors"))],
        }
        request = Request.of(skill, parts)
        if not tape.is_recording:
            return self._play(tape, request, skill)
        if self._allow_writes or not self._may_write(skill):
            return await tape.take(request, lambda: call_next(call), is_retry=call.attempt.attempt > 1)
        if tape.has(request):  # Its side effect need not happen again.
            return self._play(tape, request, skill)
        remedy = "Mock it, declare its `effects`, or add --allow-writes"
        raise tape.fail(f"{skill.pin} may write, so it was not called. {remedy}", "unmocked-write")

    def _play(self, tape: Tape, request: Request, skill: skillpin.Skill) -> Any:
        """Return a recorded reply, with its files."""

        def file_of(recorded: Any, _: object) -> Any:
            file = recorded and self._files.get(recorded)
            if recorded and not file:
                raise tape.fail(
                    f"the recording is stale: a file of {skill.pin.name} is gone or changed", "stale-recording"
                )
            return file

        reply = tape.play(request)
        return skill.outputs.replace_files(reply, file_of) if skill.outputs.has_files else reply

    def _may_write(self, skill: skillpin.Skill) -> bool:
        try:
            return self._project.flow(str(skill.pin), check=False).effects not in ("none", "reads")
        except skillpin.CheckError:  # Only the snapshot that calls it has this version.
            return True

    def _read(self, path: Path) -> dict[str, _Entry]:
        """Return a recording's entries by key. A broken one is refused, unless it is about to be renewed."""
        try:
            content = json.loads(path.read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError):
            content = None
        if skillpin.compile_schema(_FILE).is_valid(content):
            entries: dict[str, _Entry] = content["examples"]
            return entries
        if self.is_recording:
            return {}
        message = "the recording is damaged, or was made by a later skillpin"
        raise skillpin.CheckError(skillpin.Fault("bad-recording", message, "Run `skillpin test --record`.", str(path)))


def _recording_of(file: Path, skill: skillpin.Skill | None) -> Path:
    """Return where a file's recording is. Each decorated function of a module has its own."""
    function = f".{skill.spec.rpartition(':')[2]}" if skill and skill.is_decorated else ""
    return file.parent / ".recordings" / f"{file.stem}{function}.json"


def _key(example: skillpin.Example) -> str:
    """Return what names an example's entry. Its place in the file, its name and what it expects may change."""
    return hash_of([example.inputs, example.mock, example.answers])


def _write(path: Path, entries: dict[str, _Entry]) -> None:
    """Replace a recording in one move. One without entries is removed."""
    try:
        if not entries:
            path.unlink()
            return
        text = json.dumps({"format": FORMAT, "examples": entries}, indent=2, ensure_ascii=False)
        path.parent.mkdir(exist_ok=True)
        temporary = path.with_suffix(f".{os.getpid()}.tmp")
        temporary.write_bytes(f"{text}\n".encode(errors="backslashreplace"))
        temporary.replace(path)
    except OSError as error:
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", "Make the folder writable.", str(path))
        raise skillpin.CheckError(fault) from None
