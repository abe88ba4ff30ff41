"""Runs a tool for an agent, and keeps the agent from doing the same thing twice."""

import asyncio
import hashlib
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import skillpin
from skillpin.journal import JournalError
from skillpin_plugins.agents import replies
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.sdk.schemas import Json
from skillpin_plugins.server.exposed import ExposedTool, find_exposed_tools

# The ids of the runs whose end an agent has not seen, by the hash of their call. They are kept by project, since a
# program may ask for its tools anew for each request.
_UNFINISHED: WeakKeyDictionary[skillpin.Project, dict[str, str]] = WeakKeyDictionary()


class Catalog:
    """The tools that some patterns pick, as the last reload has left them. Any thread's event loop may use it."""

    def __init__(self, project: skillpin.Project, patterns: Sequence[str]) -> None:
        self.project = project
        self._patterns = patterns
        self._found: tuple[int, Mapping[str, ExposedTool]] = (-1, {})  # With the reload after which they were found.

    async def current(self, name: str) -> ExposedTool:
        """Return the tool that has this name now, with its flow loaded. Raises `CheckError`."""
        generation = await self.project.settled()
        found_after, tools = self._found
        if generation > found_after:
            tools = await asyncio.to_thread(find_exposed_tools, self.project, self._patterns)
            self._found = generation, tools
        if name not in tools:
            raise skillpin.CheckError(skillpin.Fault("unknown-tool", f'there is no longer a tool "{name}"'))
        tool = tools[name]
        if not tool.loaded:  # In a thread, since a pack may be slow to import.
            tool.loaded = await asyncio.to_thread(self.project.flow, tool.target)
        return tool


class Caller:
    """The calls of one tool.

    An agent that gets no result tends to call again. So a run that has paused, or was cut off while it may have been
    writing, is remembered by its inputs. The same call then starts nothing, and tells what has become of that run.
    """

    def __init__(self, catalog: Catalog, listed: ExposedTool) -> None:
        self._catalog = catalog
        self._project = catalog.project
        self._name = listed.name
        self._listed_inputs = listed.inputs
        self._unfinished = _UNFINISHED.setdefault(self._project, {})

    async def call(self, inputs: Json) -> Json | str:
        """Run the tool. Return its outputs, or else words for the agent."""
        tool = None
        try:
            tool = await self._catalog.current(self._name)
            assert tool.loaded
            fields = tool.loaded.inputs
            inputs = omit_nulls(inputs, fields.schema)
            if fields.has_files:
                inputs = await asyncio.to_thread(fields.replace_files, inputs, self._stored_file)
            return await self._run(tool.loaded, inputs)
        except (skillpin.CheckError, JournalError) as error:
            has_changed = tool is not None and tool.inputs != self._listed_inputs
            return str(self._project.mask(replies.refusal(error.faults, inputs_have_changed=has_changed)))

    def _stored_file(self, value: object, path: object) -> object:
        """Return the file that a model names by its JSON. Any other value is left for the run to take or refuse."""
        if isinstance(value, skillpin.File) or not isinstance(value, dict) or "$file" not in value:
            return value
        try:
            return self._project.files.get(value)
        except skillpin.SkillError as error:
            raise skillpin.CheckError(skillpin.Fault(error.code, error.message, "Give a file as you got it.")) from None

    async def _run(self, flow: skillpin.Flow, inputs: Json) -> Json | str:
        key = _hash(self._name, {**flow.inputs.defaults, **inputs})
        may_write = flow.effects not in ("none", "reads")
        if earlier := await self._earlier_run(key):
            return replies.repeat(earlier, may_write=may_write)
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        try:
            run = await self._project.run(flow, inputs, id=run_id, caller={"tool": self._name})
        except skillpin.RunError as error:
            run = error.run
        except (skillpin.CheckError, JournalError) as error:
            may_have_begun = isinstance(error, JournalError) or error.faults[0].code == "engine-down"
            if not may_have_begun:
                raise
            self._unfinished[key] = run_id
            return str(self._project.mask(replies.lost(run_id, error.faults)))
        except asyncio.CancelledError:  # A framework's timeout, say. The agent never learns of this run.
            if may_write:
                self._unfinished[key] = run_id
            raise
        if run.status == "paused":
            self._unfinished[key] = run_id
        return replies.outcome(run, may_write=may_write)

    async def _earlier_run(self, key: str) -> skillpin.Run | None:
        """Return the remembered run with these inputs. Forget it unless it goes on, since the agent is now told."""
        run_id = self._unfinished.get(key)
        if not run_id:
            return None
        run = None
        try:
            run = await asyncio.to_thread(self._project.get_run, run_id, whole=False)
        except skillpin.CheckError as error:
            if error.faults[0].code != "unknown-run":  # It had not begun, or was dropped long ago.
                raise
        if not run or run.status not in replies.UNDER_WAY:
            self._unfinished.pop(key, None)
        return run


def _hash(name: str, inputs: Json) -> str:
    with suppress(TypeError, ValueError):
        return hashlib.sha256(json.dumps([name, inputs], sort_keys=True, default=repr).encode()).hexdigest()
    return ""  # They are not JSON, and will be refused.
