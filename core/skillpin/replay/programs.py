"""What a replay needs to know of a program: the flow and the lock that some recorded runs began with."""

import ast
import re
from functools import cached_property, lru_cache
from pathlib import Path

from skillpin.errors import FaultList
from skillpin.flows.arms import names_of
from skillpin.flows.flow import Flow
from skillpin.packs.flow_files import STUBS_FILE, STUBS_MARK
from skillpin.packs.registry import Registry
from skillpin.packs.syntax import parse
from skillpin.records import Json
from skillpin.schemas.fields import Fields
from skillpin.values import from_json
from skillpin.versions.recorded_code import RecordedCode
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node

_VERSION = re.compile(r"@\d[\w.-]*")


class RecordedProgram:
    """A stored program. All the runs that share it share this object.

    Attributes:
        code: Compares the code of its runs with today's.
    """

    def __init__(self, content: str, registry: Registry) -> None:
        self._program: Json = from_json(content)
        self._defaults: dict[str, Json] = {}
        self.code = RecordedCode(registry, self._program)

    @property
    def flow_name(self) -> str:
        """The `flow` of its runs."""
        if "python" in self._program:
            return str(self._program["python"]["name"])
        if not self._node:
            return str(next(iter(self._program["steps"].values()))["uses"])
        return str(self._node.plain("name", self._node.document.path.stem))

    @property
    def file(self) -> Path | None:
        """The flow's file, unless a skill was run by itself."""
        return Path(self._program["file"]) if self._program["file"] else None

    @property
    def pins(self) -> list[str]:
        """The pins that its runs can reach."""
        return list(self._program["lock"]["pins"])

    @property
    def flow_defaults(self) -> Json:
        """The defaults that were filled into the inputs of its runs."""
        defaults: Json = self._program["defaults"]
        return defaults

    @cached_property
    def arms(self) -> list[str]:
        """The names of the canaries that its runs took."""
        return names_of(self._program.get("canaries", ()))

    @property
    def marks_masked_inputs(self) -> bool:
        """Whether a step with masked inputs says so. In the runs of the first release it does not."""
        return "skills" in self._program

    def defaults_of(self, uses: str) -> Json:
        """Return the defaults that were filled into the inputs of a pin."""
        if uses not in self._defaults:
            entry = self._program["lock"]["pins"].get(uses)
            self._defaults[uses] = Fields(entry["contract"]["inputs"]).defaults if entry else {}
        return self._defaults[uses]

    def written_inputs(self, step: str) -> list[str]:
        """Return the names under `with` of a step of the flow file. There are none for any other step."""
        steps = self._node.plain("steps") if self._node else {}
        return list(steps.get(step, {}).get("with") or ())

    def has_text_of(self, flow: Flow) -> bool:
        """Return whether the flow's files had the text that they have now, but for the versions of the pins."""
        if flow.files and "python" in self._program:
            return _meaning(self._program["python"]["files"]) == _meaning(flow.files.to_json()["files"])
        text = flow.plan.definition.node.document.text
        return _VERSION.sub("", self._program["source"] or "") == _VERSION.sub("", text)

    @cached_property
    def _node(self) -> Node | None:
        if not self._program["file"] or "python" in self._program:
            return None
        return parse_yaml(self._program["source"].encode(), Path(self._program["file"]), FaultList())


def _meaning(files: dict[str, str]) -> dict[str, str]:
    """Return what a Python flow's files say, leaving aside the stubs."""
    return {name: _syntax_of(text) for name, text in files.items() if name != STUBS_FILE or STUBS_MARK not in text}


@lru_cache(maxsize=64)
def _syntax_of(text: str) -> str:
    """Return Python without its comments, its layout and the versions of its pins."""
    try:
        return _VERSION.sub("", ast.dump(parse(text.encode())))
    except SyntaxError:
        return text
