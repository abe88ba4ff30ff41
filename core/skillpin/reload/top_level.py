"""Reads from a module's source what importing it does. What is not known to be harmless counts as running code."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from skillpin.packs.syntax import Function


def _names(**members: str) -> set[str]:
    return {f"{module}.{name}" for module, names in members.items() for name in names.split()}


# What these modules hold is the same whenever it is read, and a subclass of their classes is registered nowhere.
_STEADY_LIBRARIES = {
    *"__future__ abc builtins collections contextlib dataclasses datetime decimal enum functools logging math".split(),
    *"pathlib re string typing uuid annotated_types pydantic skillpin typing_extensions".split(),
}
# These make a value from their arguments, and change nothing.
_HARMLESS_CALLS = _names(
    builtins="dict float frozenset int len list range set str str.maketrans tuple",
    dataclasses="field",
    datetime="date datetime time timedelta",
    decimal="Decimal",
    enum="auto",
    logging="getLogger",
    pathlib="Path",
    pydantic="AfterValidator BeforeValidator ConfigDict Field StringConstraints",
    re="compile escape",
    typing="NewType ParamSpec TypeVar",
)
# These change only the function or the class below them.
_HARMLESS_DECORATORS = _names(
    abc="abstractmethod",
    builtins="classmethod property staticmethod",
    contextlib="asynccontextmanager contextmanager",
    dataclasses="dataclass",
    functools="cache cached_property lru_cache",
    pydantic="computed_field field_serializer field_validator model_validator",
    skillpin="resource skill",
    typing="final overload",
)
# Through these, a mere definition in another module runs code, or is seen.
_HOOKS = {"__init_subclass__", "__pydantic_init_subclass__", "__subclasses__", "__class_getitem__", "__getattr__"}
_HOOKS |= {"__get_pydantic_core_schema__", "__get_pydantic_json_schema__", "__path__"}
# With these, code can reach a module that none of its import statements names.
_FINDS_MODULES = {"import_module", "__import__", "resolve_name", "runpy", "spec_from_file_location", "SourceFileLoader"}
_FINDS_MODULES |= {"builtins.exec", "builtins.eval", "sys.modules", "sys.path", "sys.meta_path", "pydoc", "find_spec"}
_PATCHES = {"builtins.setattr", "builtins.delattr", "builtins.vars", "__dict__", "mock"}
# The check may call a validator, or a default's factory.
_CALLED_BY_CHECK = re.compile("[vV]alidator|default_factory|model_post_init|__post_init__")
_NEVER_ON_IMPORT = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"}
_OWN = "."  # Stands for the pack, at the start of a full name.


@dataclass
class TopLevel:
    """What importing one module of a pack does.

    Attributes:
        imports: What it imports of its pack, in functions too, as paths with no suffix. The last part of each may be
            a name in a module, or `*`.
        sure_imports: Those that stand at its top level, under no condition.
        evaluated_imports: Those that it uses outside the bodies of functions, as in annotations.
        functions: The functions that it defines.
        has_containers: One of its constants is a list, a dict or a set, which other code may fill.
        runs_code: It does more than define functions, classes and constants.
        may_patch: Some code in it may change a module, or reach one that is not among its `imports`.
        foreign_names: The names that it gives to things of libraries which are not known to be steady.
        borrowed_names: The names that it takes from other modules of its pack, which may be such things.
    """

    imports: set[str] = field(default_factory=set)
    sure_imports: set[str] = field(default_factory=set)
    evaluated_imports: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    has_containers: bool = False
    runs_code: bool = False
    may_patch: bool = False
    foreign_names: set[str] = field(default_factory=set)
    borrowed_names: set[str] = field(default_factory=set)


def read_top_level(source: bytes, file: str, package: str | None) -> TopLevel:
    """Read the module at the path `file`, in a pack that imports itself as `package`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Reader(file, package).read(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return TopLevel(runs_code=True, may_patch=True)


class _Reader:
    """Reads one module."""

    def __init__(self, file: str, package: str | None) -> None:
        self._folders = file.split("/")[:-1]
        self._package = package
        self._found = TopLevel()
        self._imported: dict[str, str] = {}  # The full name of each name that an import binds.
        self._defined: set[str] = set()  # The names that the top level binds otherwise.

    def read(self, tree: ast.Module) -> TopLevel:
        found = self._found
        nodes = list(ast.walk(tree))
        self._note_imports(tree.body)
        found.sure_imports = set(found.imports)
        self._note_imports(nodes)
        self._defined = set(_defined_by(tree.body))
        found.functions = {node.name for node in tree.body if isinstance(node, Function)} - self._imported.keys()

        found.runs_code |= not self._defined.isdisjoint(found.foreign_names)  # Such a name has two meanings.
        words = {word for node in nodes for word in self._words(node)}
        finds_modules = bool(words & _FINDS_MODULES)
        found.may_patch |= finds_modules or bool(words & _PATCHES) or any(map(self._assigns_to_import, nodes))
        found.runs_code |= finds_modules or bool(words & _HOOKS) or not self._only_define(tree.body)

        names = self._imported if any(map(_CALLED_BY_CHECK.search, words)) else _names_evaluated(tree)
        full_names = (self._imported.get(name, "") for name in names)
        found.evaluated_imports = {_path_of(name) for name in full_names if name.startswith(_OWN)}
        return found

    def _note_imports(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            if isinstance(node, ast.Import):
                self._note_import(node)
            elif isinstance(node, ast.ImportFrom):
                self._note_import_from(node)

    def _note_import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self._bind(alias.asname or top, alias.name if alias.asname else top)
            self._note_module(alias.name)

    def _note_import_from(self, node: ast.ImportFrom) -> None:
        parts = node.module.split(".") if node.module else []
        if node.level > len(self._folders) + 1:  # It leaves the pack, and may come back into it.
            self._found.runs_code = self._found.may_patch = True
        if node.level:
            parts = ["", *self._folders[: len(self._folders) + 1 - node.level], *parts]
        for alias in node.names:
            self._found.runs_code |= alias.name == "*"  # Any name may then mean anything.
            if self._bind(alias.asname or alias.name, ".".join([*parts, alias.name])).startswith(_OWN):
                self._found.borrowed_names.add(alias.name)

    def _bind(self, name: str, imported: str) -> str:
        """Note that an import binds `name`, and return the full name of what it imports."""
        full_name = self._note_module(imported)
        earlier = self._imported.setdefault(name, full_name)
        self._found.runs_code |= earlier != full_name
        if _is_foreign(full_name):
            self._found.foreign_names.add(name)
        return full_name

    def _note_module(self, name: str) -> str:
        """Note an imported name if it is in the pack, and return its full name."""
        if self._package and f"{name}.".startswith(f"{self._package}."):
            name = name.removeprefix(self._package) or _OWN
        elif self._package and self._package.startswith(f"{name}."):  # `import acme`, for the pack `acme.text`.
            name = _OWN
        if name.startswith(_OWN):
            self._found.imports.add(_path_of(name))
        return name

    def _full_name(self, node: ast.AST) -> str:
        """Return what a dotted name means at the top level, or "" if it is none, or the module defines it."""
        if isinstance(node, ast.Attribute):
            owner = self._full_name(node.value)
            return owner and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name) and node.id not in self._defined:
            return self._imported.get(node.id, f"builtins.{node.id}")
        return ""

    def _words(self, node: ast.AST) -> Iterator[str]:
        """Yield the names that a node mentions, both in full and by their parts."""
        if isinstance(node, ast.Name | ast.Attribute):
            full_name = self._full_name(node)
            yield full_name
            yield from full_name.split(".")
            yield node.id if isinstance(node, ast.Name) else node.attr
        elif isinstance(node, ast.FunctionDef | ast.alias):
            yield node.name
        elif isinstance(node, ast.keyword) and node.arg == "default_factory":
            yield node.arg

    def _assigns_to_import(self, node: ast.AST) -> bool:
        """Return whether a node sets or deletes an attribute of something imported."""
        if not isinstance(node, ast.Attribute) or isinstance(node.ctx, ast.Load):
            return False
        return any(isinstance(part, ast.Name) and part.id in self._imported for part in ast.walk(node))

    def _only_define(self, block: Iterable[ast.stmt]) -> bool:
        return all(map(self._only_defines, block))

    def _only_defines(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
                return True
            case ast.If(test, _, orelse):
                return ast.unparse(test) in _NEVER_ON_IMPORT and self._only_define(orelse)
            case ast.Assign(targets, value):
                return all(isinstance(target, ast.Name) for target in targets) and self._are_values([value])
            case ast.AnnAssign(ast.Name(), annotation, value):
                return self._are_types([annotation]) and self._are_values([value])
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._only_marks(statement.decorator_list) and self._has_plain_signature(statement)
            case ast.ClassDef(_, bases, keywords, body, decorators):
                has_metaclass = any(keyword.arg in ("metaclass", None) for keyword in keywords)
                is_plain = not has_metaclass and self._are_values([*bases, *keywords])
                return is_plain and self._only_marks(decorators) and self._only_define(body)
        return False

    def _has_plain_signature(self, function: Function) -> bool:
        defaults = [*function.args.defaults, *function.args.kw_defaults]
        return self._are_values(defaults) and self._are_types([function.args, function.returns])

    def _only_marks(self, decorators: Iterable[ast.expr]) -> bool:
        for decorator in decorators:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            is_known = self._full_name(call.func) in _HARMLESS_DECORATORS
            if not is_known or not self._are_types([*call.args, *call.keywords]):
                return False
        return True

    def _are_types(self, expressions: Iterable[ast.AST | None]) -> bool:
        """Return whether evaluating these changes nothing. They may name the classes of any library."""
        for node in _walk(expressions):
            if isinstance(node, ast.GeneratorExp | ast.NamedExpr):
                return False
            if isinstance(node, ast.Call) and not self._is_harmless(node.func):
                return False
            if isinstance(node, ast.Attribute) and self._full_name(node).startswith(_OWN):
                self._found.borrowed_names.add(node.attr)
        return True

    def _is_harmless(self, called: ast.expr) -> bool:
        is_method_of_literal = isinstance(called, ast.Attribute) and isinstance(called.value, ast.Constant)
        return is_method_of_literal or self._full_name(called) in _HARMLESS_CALLS

    def _are_values(self, expressions: Sequence[ast.AST | None]) -> bool:
        """Return whether evaluating these changes nothing, and reads nothing that can change, such as `os.environ`."""
        nodes = list(_walk(expressions))
        names = (self._full_name(node) for node in nodes if isinstance(node, ast.Name))
        self._found.has_containers |= any(map(_makes_container, nodes))
        return self._are_types(expressions) and not any(map(_is_foreign, names))


def _is_foreign(full_name: str) -> bool:
    top = full_name.partition(".")[0]
    return bool(top) and top not in _STEADY_LIBRARIES


def _makes_container(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(called) | ast.Attribute(_, called)):
            return called in ("dict", "list", "set") or "split" in called
    return isinstance(node, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp)


def _path_of(full_name: str) -> str:
    return full_name.removeprefix(_OWN).replace(".", "/")


def _names_evaluated(tree: ast.AST) -> Iterator[str]:
    """Yield the names that stand outside the bodies of functions. An annotation may have them in a string."""
    pending = [tree]
    while pending:
        match pending.pop():
            case ast.Name(name):
                yield name
            case ast.Constant(str(text)):
                yield from re.findall(r"\w+", text)
            case ast.FunctionDef() | ast.AsyncFunctionDef() as function:
                pending += [part for part in (function.args, function.returns, *function.decorator_list) if part]
            case node:
                pending += ast.iter_child_nodes(node)


def _walk(trees: Iterable[ast.AST | None]) -> Iterator[ast.AST]:
    return (node for tree in trees if tree for node in ast.walk(tree))


def _defined_by(block: Iterable[ast.stmt]) -> Iterator[str]:
    """Yield the names that these statements define or assign, in the bodies of classes too."""
    for statement in block:
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                yield name
            case ast.ClassDef(name, _, _, body):
                yield name
                yield from _defined_by(body)
            case ast.If(_, _, orelse):
                yield from _defined_by(orelse)
            case ast.Assign(targets):
                yield from (target.id for target in targets if isinstance(target, ast.Name))
            case ast.AnnAssign(ast.Name(name), _, value) if value:
                yield name
