"""The files of a Python flow: its own, and the helpers beside it that it imports.

Together they are a snapshot with one skill, so they are stored, imported and resumed as any pack's code is.
"""

import ast
import json
import posixpath
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

from skillpin import limits
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.pack import FLOW_KEY, FLOW_PACK
from skillpin.packs.source import PackSource

VERSION = "0.0.0"
STUBS_FILE = "pins.py"
STUBS_MARK = "Written by `skillpin stubs`"
# All that the stubs are to a flow which takes only `use` from them. So new stubs are no change of its code.
_ONLY_USE = b"from skillpin import use\n"
_USUAL_FOLDER = "flows"
_DECORATOR = re.compile(rb"^@(?:\w+\.)?flow\b", re.MULTILINE)


class FlowFilesJson(TypedDict):
    """`FlowFiles`, as a run's program has them."""

    root: str
    entry: str
    files: dict[str, str]


class FlowFiles(NamedTuple):
    """The content of a Python flow's files, by their paths below the folder `root`. `entry` is the flow's own."""

    root: Path
    entry: str
    contents: Mapping[str, bytes]

    @property
    def path(self) -> Path:
        """The flow's own file."""
        return self.root / self.entry

    @property
    def helpers(self) -> dict[Path, bytes]:
        """The other files, but for the stand-in for the stubs."""
        others = {name: content for name, content in self.contents.items() if name != self.entry}
        return {self.root / name: content for name, content in others.items() if content != _ONLY_USE}

    def source(self) -> PackSource:
        """Describe the pack that these files make."""
        pack_file = json.dumps({"name": FLOW_PACK, "version": VERSION, FLOW_KEY: self.entry}, ensure_ascii=False)
        files = {**self.contents, "pack.yaml": pack_file.encode()}
        package = _USUAL_FOLDER if self.root.name == _USUAL_FOLDER else None
        return PackSource(FLOW_PACK, self.root, package=package, build=lambda: (files, ()))

    def to_json(self) -> FlowFilesJson:
        """Return them as JSON data."""
        files = {name: content.decode() for name, content in self.contents.items()}
        return {"root": str(self.root), "entry": self.entry, "files": files}

    @classmethod
    def from_json(cls, data: FlowFilesJson) -> Self:
        """Return the files that `to_json` described."""
        return cls(Path(data["root"]), data["entry"], {name: text.encode() for name, text in data["files"].items()})


def is_python(path: Path) -> bool:
    """Return whether a flow file is written in Python."""
    return path.suffix == ".py"


def is_python_flow(path: Path) -> bool:
    """Return whether a file has a function with `@skillpin.flow`. The file is not run."""
    try:
        return is_python(path) and has_flow(_read(path))
    except OSError:
        return False


def has_flow(content: bytes) -> bool:
    """Return whether Python source has a function with `@skillpin.flow`, or has a syntax error and seems to."""
    if b"flow" not in content or b"skillpin" not in content:
        return False
    from skillpin.packs.syntax import Names, parse

    try:
        return any(Names(parse(content)).marked("flow"))
    except SyntaxError:
        return bool(_DECORATOR.search(content))


def read_flow_files(path: Path, root: Path, edits: Mapping[Path, bytes]) -> FlowFiles:
    """Read a flow and all that it imports from below `root`. `edits` stand in for files. Raises `CheckError`."""
    entry = path.relative_to(root).as_posix()
    contents: dict[str, bytes] = {}
    needs_stubs = False

    def exists(name: str) -> bool:
        return name == STUBS_FILE or root / name in edits or (root / name).is_file()

    pending = [entry, *filter(exists, _packages_above(entry))]
    while pending:
        name = pending.pop()
        if name in contents or (name == STUBS_FILE and name != entry and _is_stubs(root / name, edits)):
            contents.setdefault(name, _ONLY_USE)
            continue
        contents[name] = _read_text(root / name, edits)
        for file, imported in _imports(name, contents[name], root, exists):
            needs_stubs |= file == STUBS_FILE and imported != "use"
            pending += [file, *filter(exists, _packages_above(file))]
    if needs_stubs and (root / STUBS_FILE in edits or (root / STUBS_FILE).is_file()):
        contents[STUBS_FILE] = _read_text(root / STUBS_FILE, edits)
    return FlowFiles(root, entry, contents)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(limits.PACK_BYTES + 1)


def _read_text(path: Path, edits: Mapping[Path, bytes]) -> bytes:
    try:
        content = edits[path] if path in edits else _read(path)
        content.decode()
    except OSError as error:
        hint = "Check the path, and that you may read it."
        raise CheckError(Fault("unreadable-file", f"cannot read the file: {error.strerror}", hint, str(path))) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CheckError(Fault("encoding", "the file is not UTF-8", "Save it as UTF-8.", str(path), line)) from None
    return content


def _is_stubs(path: Path, edits: Mapping[Path, bytes]) -> bool:
    """Return whether a pins.py is skillpin's own, or has yet to be written."""
    with suppress(OSError):
        return STUBS_MARK.encode() in (edits[path] if path in edits else _read(path))
    return True


def _packages_above(file: str) -> Iterator[str]:
    """Yield the files that run before a module does."""
    while file:
        file = posixpath.dirname(file)
        yield posixpath.join(file, "__init__.py")


def _imports(file: str, content: bytes, root: Path, exists: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Yield each file below the root that a module imports, with the name that it takes from there."""
    from skillpin.packs.syntax import parse

    try:
        tree = parse(content)
    except SyntaxError:  # That is reported when the file is read as a module.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            wanted = [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            wanted = [(node.module or "", alias.name) for alias in node.names]
        else:
            continue
        for module, name in wanted:
            for base in _bases_of(file, module, getattr(node, "level", 0), root):
                modules = [base, posixpath.join(base, name)] if name else [base]
                candidates = (each for path in modules for each in (posixpath.join(path, "__init__.py"), f"{path}.py"))
                if found := [each for each in candidates if each != file and exists(each)]:
                    yield from ((each, name) for each in found)
                    break


def _bases_of(file: str, module: str, level: int, root: Path) -> list[str]:
    """Return the paths that a module's name may mean: beside the importing file, and else in the root."""
    parts = module.split(".") if module else []
    folder = file.split("/")[:-1]
    if level:
        return ["/".join([*folder[: len(folder) - level + 1], *parts])] if level <= len(folder) + 1 else []
    if parts[0] in sys.stdlib_module_names or parts[0] == "skillpin":
        return []
    if parts[0] == root.name == _USUAL_FOLDER:
        return ["/".join(parts[1:])]
    return ["/".join([*folder, *parts]), "/".join(parts)]
