"""The one YAML loader: 1.2 scalars, no duplicate keys, merge keys, limits, and a place for every value.

libyaml parses. The tree is built here from its events, since PyYAML's own types are those of YAML 1.1.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from skillpin import limits
from skillpin.errors import CheckError, FaultList
from skillpin.faults import Fault
from skillpin.yaml.nodes import Document, Node
from skillpin.yaml.syntax_errors import TOO_DEEP, syntax_fault

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
_TAG = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}
# How files begin that are given by mistake, and that no change of encoding would fix.
_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a wheel or an Office file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\xd0\xcf\x11\xe0": "an Office file",
    b"SQLite format 3\x00": "a database",
}
# A long text weighs as several nodes, so that aliases cannot multiply it past the size of a result.
_CHARACTERS_PER_NODE = limits.RESULT_BYTES // limits.YAML_NODES
_USE_A_FILE = "Keep large data in a file of its own, and pass its path to an input of the type `file`."


def load_yaml(content: bytes, name: str, *, any_size: bool = False) -> Any:
    """Parse YAML or JSON into plain data, by the same rules as skillpin's own files.

    With `any_size` the caller has a limit of its own. The limit on what aliases may repeat then grows with the content.

    Raises:
        CheckError: The content is not valid. Its faults give `name` as their file.
    """
    faults: list[Fault] = FaultList()
    node = parse_yaml(content, Path(name), faults, any_size=any_size)
    if faults:
        raise CheckError(faults)
    return node.data()


def yaml_bytes(path: Path) -> bytes:
    """Return a file's content, or enough of it to show that it is too large."""
    with path.open("rb") as file:
        return file.read(limits.YAML_BYTES + 1)


def read_yaml(path: Path, faults: list[Fault]) -> Node:
    """Read a file. Raises `CheckError` if that is impossible; lesser faults are added to `faults`."""
    try:
        return parse_yaml(yaml_bytes(path), path, faults)
    except OSError as error:
        hint = "Check the path, and that you may read it."
        raise CheckError(Fault("unreadable-file", f"cannot read the file: {error.strerror}", hint, str(path))) from None


def parse_yaml(content: bytes, path: Path, faults: list[Fault], *, any_size: bool = False) -> Node:
    """Parse the content of a file. Raises `CheckError` if that is impossible; lesser faults are added to `faults`."""
    for start, what in _BINARY_SIGNATURES.items():
        if content.startswith(start):
            raise CheckError(Fault("wrong-format", f"this is {what}, not YAML or JSON", "Check the path.", str(path)))
    if len(content) > limits.YAML_BYTES and not any_size:
        raise CheckError(
            Fault("limit", f"the file is over {limits.YAML_BYTES // limits.MB} MB", _USE_A_FILE, str(path))
        )
    try:
        document = Document(path, content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = Fault("encoding", "the file is not UTF-8 text", "Save it as UTF-8.", str(path), line)
        raise CheckError(fault) from None
    max_nodes = max(limits.YAML_NODES, len(content) // 2) if any_size else limits.YAML_NODES
    try:
        return _Builder(document, faults, max_nodes).root()
    except yaml.YAMLError as error:
        raise CheckError(syntax_fault(document, error)) from None


class _Anchored(NamedTuple):
    """A node with an anchor, and the nodes and levels that each alias of it adds to the file's count."""

    node: Node
    nodes: int
    levels: int


class _Builder:
    """Builds the tree of nodes from the parser's events, and counts them against the limits."""

    def __init__(self, document: Document, faults: list[Fault], max_nodes: int) -> None:
        self._document = document
        self._max_nodes = max_nodes
        self._faults = faults
        self._next_event: Any = yaml.CSafeLoader(document.text).get_event
        self._anchors: dict[str, _Anchored] = {}
        self._nodes = 0
        self._deepest = 0

    def root(self) -> Node:
        """Return the root of the file's only document. An empty file gives a node whose value is None."""
        roots = []
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self._node(event, 0)
            if node.value is not None:
                roots.append(node)
            if len(roots) > 1:
                hint = "Remove the `---` above it, or move it to a file of its own."
                raise CheckError(roots[1].fault("yaml-syntax", "a second YAML document starts here", hint))
        return roots[0] if roots else Node(self._document, 1, 1, 0, None)

    def _node(self, event: Any, level: int) -> Node:
        """Read the value that starts with `event`, `level` levels below the root."""
        mark = event.start_mark
        node = Node(self._document, mark.line + 1, mark.column + 1, mark.index, None)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), node, level)
        if event.tag not in _TAGS:
            tag = event.tag.replace(_TAG, "!!")
            hint = "Quote the value, or drop the tag."
            raise CheckError(node.fault("yaml-syntax", f"the tag {tag} is not supported", hint))
        nodes_before = self._nodes
        deepest_before = self._deepest
        self._deepest = level  # From here it measures this value alone, in case it has an anchor.
        if isinstance(event, yaml.ScalarEvent):
            self._count(node, 1 + len(event.value) // _CHARACTERS_PER_NODE, level)
            node.text = event.value
            node.end = _end(event)
            is_text = event.tag in ("!", _TAG + "str") or (event.style and event.tag is None)
            node.value = node.text if is_text else self._scalar(node)
        else:
            self._count(node, 1, level + 1)
            fill = self._sequence if isinstance(event, yaml.SequenceStartEvent) else self._mapping
            fill(node, level + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, self._nodes - nodes_before, self._deepest - level)
        self._deepest = max(deepest_before, self._deepest)
        return node

    def _alias(self, name: str, place: Node, level: int) -> Node:
        if name not in self._anchors:
            hint = f"Define &{name} above it, or quote the value if it is text that starts with `*`."
            raise CheckError(place.fault("yaml-syntax", f"the alias *{name} names no finished anchor", hint))
        anchored = self._anchors[name]
        self._count(place, anchored.nodes, level + anchored.levels)
        return anchored.node

    def _count(self, node: Node, nodes: int, level: int) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, level)
        if level > limits.YAML_LEVELS:
            raise CheckError(node.fault("limit", TOO_DEEP, "Flatten it."))
        if self._nodes > self._max_nodes:
            message = f"the file has more than {self._max_nodes:,} nodes, counting what its aliases repeat"
            raise CheckError(node.fault("limit", message, _USE_A_FILE))

    def _scalar(self, node: Node) -> Any:
        """Return the value of an unquoted scalar, by the core schema of YAML 1.2."""
        if node.text in _WORDS:
            return _WORDS[node.text]
        number = _NUMBER.fullmatch(node.text)
        if not number:
            return node.text
        if len(node.text) < 1000:
            if number["whole"] or number["based"]:
                return int(node.text, 10 if number["whole"] else 0)
            if number["real"] and abs(float(node.text)) != float("inf"):
                return float(node.text)
        self._faults.append(node.fault("not-json", "JSON cannot hold this number", "Quote it if it is text."))
        return node.text

    def _sequence(self, node: Node, level: int) -> None:
        node.value = []
        while not isinstance(event := self._next_event(), yaml.SequenceEndEvent):
            node.value.append(self._node(event, level))
        node.end = _end(event)

    def _mapping(self, node: Node, level: int) -> None:
        node.value, node.keys = {}, {}
        merged: list[Node] = []
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            key = self._node(event, level)
            value = self._node(self._next_event(), level)
            if isinstance(key.value, dict | list):
                hint = "An expression is written ${{ ... }}. Quote the value if it is text that starts with a bracket."
                raise CheckError(key.fault("yaml-syntax", "a key must be plain text", hint))
            if key.text == "<<" and not getattr(event, "style", None):
                merged += value.value if isinstance(value.value, list) else [value]
            elif key.text in node.keys:
                message = f'"{key.text}" is given twice, on lines {node.keys[key.text].line} and {key.line}'
                self._faults.append(key.fault("duplicate-key", message, "Rename or remove one of them."))
            else:
                node.keys[key.text] = key
                node.value[key.text] = value
        node.end = _end(event)
        for source in merged:
            if not isinstance(source.value, dict):
                raise CheckError(source.fault("yaml-syntax", "`<<` merges only mappings", "Write `<<: *anchor`."))
            for name, value in source.value.items():
                node.keys.setdefault(name, source.key(name))
                node.value.setdefault(name, value)


def _end(event: Any) -> int:
    return int(event.end_mark.index)
