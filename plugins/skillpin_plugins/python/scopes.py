"""Evaluates annotations where their author wrote them, with the names that stand under `if TYPE_CHECKING:`."""

import ast
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, ForwardRef, TypeVar, get_args

import typing_extensions

T = TypeVar("T")
_DEFINED_LATE = "__skillpin_type_checking__"  # In a module: the names that were defined from under TYPE_CHECKING.
_GENERATED_ALIASES = "__skillpin_aliases__"  # In a module: what `Scope._generate_alias` made for it.


class UnresolvedError(Exception):
    """An annotation cannot be evaluated. The message says why."""


class Scope:
    """The names that an annotation may use.

    `module` holds the globals of the author's module, and `nearby` the names of the classes and functions around the
    annotation. A name that the module defines for type checkers alone is defined for real when it is first needed. It
    goes into the module, since that is where pydantic looks for the names in a class's fields.
    """

    def __init__(self, module: dict[str, Any], nearby: Mapping[str, Any] | None = None) -> None:
        self._module = module
        self._nearby = nearby or {}
        self._locals: dict[str, Any] = {}
        self._defining: set[str] = set()

    @classmethod
    def of(cls, owner: Any) -> "Scope":
        """Return the scope of a function's, a class's or a type alias's annotations."""
        names = getattr(owner, "__globals__", None)
        if not names:
            module = sys.modules.get(getattr(owner, "__module__", None) or "")
            names = vars(module) if module else {}
        return cls(names, _nearby_names(owner, names))

    def evaluate(self, annotation: Any) -> Any:
        """Return the type that an annotation means. Raises `UnresolvedError`."""
        if type(annotation) is type:
            return annotation
        holder = types.SimpleNamespace(__annotations__={"it": annotation})

        def read() -> Any:
            # Without a `localns`, typing reuses what a forward reference meant in another version of the pack.
            return typing.get_type_hints(holder, self._module, self._locals, include_extras=True)["it"]

        hint = self.read(read)
        recursive = set(_forward_names(hint)) & self._module.keys()  # typing leaves these unevaluated.
        if recursive:
            self._locals |= {name: self._generate_alias(name) for name in recursive}
            return self.read(read)
        return hint

    def evaluate_field(self, annotation: Any) -> Any:
        """Evaluate an annotation in a class's body, which may also be `ClassVar[...]` or `Final[...]`."""
        if getattr(annotation, "__forward_module__", None):  # Python 3.14 would find no names for the strings within.
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            annotation = ForwardRef(annotation, is_class=True)
        return self.evaluate(annotation)

    def read(self, reader: Callable[[], T]) -> T:
        """Call `reader` until it succeeds, defining each name that it misses. Raises `UnresolvedError`."""
        tried: set[str] = set()
        while True:
            try:
                return reader()
            except NameError as error:
                if not error.name or error.name in tried:
                    raise UnresolvedError(str(error)) from None
                tried.add(error.name)
                self._define(error.name)
            except (Exception, SystemExit) as error:
                raise UnresolvedError(f"{type(error).__name__}: {error}") from None

    def is_for_type_checkers(self, annotation: Any) -> bool:
        """Return whether an annotation uses a name from under `if TYPE_CHECKING:`."""
        written = annotation if isinstance(annotation, str) else " ".join(_forward_names(annotation))
        defined_late = self._module.get(_DEFINED_LATE, ())
        return any(name in defined_late for name in re.findall(r"\w+", written))

    def is_generated_alias(self, alias: Any) -> bool:
        """Return whether a `TypeAliasType` was made here, for a plain assignment of a type that holds itself."""
        return self._module.get(_GENERATED_ALIASES, {}).get(alias.__name__) is alias

    def _define(self, name: str) -> None:
        """Make a missing name available, from nearby or from under `TYPE_CHECKING`. Raises `UnresolvedError`."""
        if name in self._nearby:
            self._locals[name] = self._nearby[name]
            return
        statements = [statement for statement in self._guarded if _binds(statement, name)]
        if not statements:
            statements = [statement for statement in self._guarded if _binds(statement, "*")]
        defined: dict[str, Any] = {}
        if name not in self._defining:  # Definitions may depend on each other in a circle.
            self._defining.add(name)
            try:
                for statement in statements:
                    self._execute(statement, defined)
            except UnresolvedError as error:
                raise UnresolvedError(f'"{name}" stands under TYPE_CHECKING, and defining it fails ({error})') from None
            finally:
                self._defining.remove(name)
        if name not in defined:
            raise UnresolvedError(f'"{name}" is not defined in its module')
        self._module.setdefault(name, defined[name])
        self._module.setdefault(_DEFINED_LATE, set()).add(name)

    def _execute(self, statement: ast.stmt, defined: dict[str, Any]) -> None:
        source = f"from __future__ import annotations\n{ast.unparse(statement)}"
        code = self.read(lambda: self._compile(source))
        self.read(lambda: exec(code, self._module, defined))

    def _compile(self, source: str) -> types.CodeType:
        """Compile source as a part of the module, so that a pack's import of itself stays in the snapshot."""
        path = f"{self._module['__file__']} (TYPE_CHECKING)"
        generation = getattr(self._module.get("__loader__"), "generation", None)
        if generation:
            return typing.cast(types.CodeType, generation.compile(self._module["__name__"], path, source.encode()))
        return compile(source, path, "exec", dont_inherit=True)

    @cached_property
    def _guarded(self) -> list[ast.stmt]:
        """The statements under `if TYPE_CHECKING:`, with one import for each name."""
        try:
            source = self._module["__loader__"].get_source(self._module["__name__"])
            return list(_guarded_statements(ast.parse(source or "").body))
        except (AttributeError, KeyError, ImportError, SyntaxError):  # A module without a source file.
            return []

    def _generate_alias(self, name: str) -> Any:
        """Return a `TypeAliasType` for a type like `Tree = list["Tree"]`, which pydantic cannot follow without one."""
        aliases = self._module.setdefault(_GENERATED_ALIASES, {})
        if name not in aliases:  # Make it only once, or following it would lead to new aliases for ever.
            arguments = {"alias": typing_extensions.TypeAliasType, "name": name, "value": self._module[name]}
            # An alias belongs to the module whose code creates it.
            aliases[name] = eval("alias(name, value)", self._module, arguments)
        return aliases[name]


def own_annotations(cls: type, scope: Scope) -> Mapping[str, Any]:
    """Return the annotations in a class's body, as they were written."""
    return read_lazy_annotations(lambda **options: typing_extensions.get_annotations(cls, **options), "format", scope)


def read_lazy_annotations(reader: Callable[..., T], format_keyword: str, scope: Scope) -> T:
    """Call a function that reads annotations. From Python 3.14 on, reading them also evaluates them.

    `format_keyword` is the name of the reader's parameter for the format of the annotations.
    """
    if sys.version_info < (3, 14):
        return reader()
    try:
        return scope.read(reader)
    except UnresolvedError:  # Keep the other annotations, and leave the one that fails to `Scope.evaluate`.
        return reader(**{format_keyword: typing_extensions.Format.FORWARDREF})


def _nearby_names(owner: Any, module: dict[str, Any]) -> dict[str, Any]:
    """Return the names of the classes around `owner`, its type parameters, and the variables that it closes over."""
    names: dict[str, Any] = {}
    for level in (*_enclosing_classes(owner, module), owner):
        if isinstance(level, type):
            names |= {name: value for name, value in vars(level).items() if isinstance(value, type) or get_args(value)}
            names[level.__name__] = level
        names |= {parameter.__name__: parameter for parameter in getattr(level, "__type_params__", ())}
    if inspect.isfunction(owner):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                names[name] = cell.cell_contents
    return names


def _enclosing_classes(owner: Any, module: dict[str, Any]) -> list[type]:
    classes = []
    namespace: Mapping[str, Any] = module
    for part in getattr(owner, "__qualname__", "").split(".")[:-1]:
        if isinstance(namespace.get(part), type):
            classes.append(namespace[part])
            namespace = vars(namespace[part])
    return classes


def _forward_names(hint: Any) -> Iterator[str]:
    """Yield the text of each forward reference within a type."""
    if isinstance(hint, ForwardRef):
        yield hint.__forward_arg__
    elif isinstance(hint, types.GenericAlias):
        yield from (argument for argument in get_args(hint) if isinstance(argument, str))
    for argument in get_args(hint):
        yield from _forward_names(argument)


def _guarded_statements(body: list[ast.stmt], *, is_guarded: bool = False) -> Iterator[ast.stmt]:
    """Yield the statements that only a type checker runs, with a separate import statement for each name."""
    for statement in body:
        if isinstance(statement, ast.If) and not is_guarded:
            yield from _guarded_statements(statement.body, is_guarded=_is_guard(statement.test))
            is_negated = isinstance(statement.test, ast.UnaryOp) and _is_guard(statement.test.operand)
            yield from _guarded_statements(statement.orelse, is_guarded=is_negated)
        elif is_guarded and isinstance(statement, ast.Import):
            yield from (ast.Import([name]) for name in statement.names)
        elif is_guarded and isinstance(statement, ast.ImportFrom):
            yield from (ast.ImportFrom(statement.module, [name], statement.level) for name in statement.names)
        elif is_guarded:
            yield statement


def _is_guard(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return any(map(_is_guard, test.values))
    return ast.unparse(test).rpartition(".")[2] in ("TYPE_CHECKING", "MYPY", "False")


def _binds(statement: ast.AST, name: str) -> bool:
    """Return whether a statement at the top of a module defines `name`."""
    if isinstance(statement, ast.alias):
        return (statement.asname or statement.name.partition(".")[0]) == name
    if isinstance(statement, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return statement.name == name
    if isinstance(statement, ast.Name):
        return statement.id == name and isinstance(statement.ctx, ast.Store)
    return any(_binds(child, name) for child in ast.iter_child_nodes(statement))
