"""Points the bare imports of a Python flow, such as `import helpers`, at the files of its snapshot.

Child processes load this file too, so it uses the standard library alone.
"""

import ast
import os
import sys


class SiblingImports(ast.NodeTransformer):
    """Rewrites the imports of the file at `path`, in the snapshot that lies in `folder` and has this `alias`.

    A name means a file beside the importing one, or else one at the top of the snapshot, or else a library.
    """

    def __init__(self, alias: str, folder: str, path: str) -> None:
        self._alias = alias
        self._folder = folder
        self._path = path

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        """Rewrite `from helpers import x`."""
        if node.module and not node.level and (package := self._package_of(node.module)):
            node.module = f"{package}.{node.module}"
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        """Rewrite `import helpers`, `import helpers as h` and `import helpers.tax`."""
        names = []
        for name in node.names:
            package = self._package_of(name.name)
            if not package:
                names.append(name)
                continue
            top = name.name.partition(".")[0]
            names.append(ast.alias(f"{package}.{name.name}", name.asname or top))
            if not name.asname and top != name.name:
                names.append(ast.alias(f"{package}.{top}", top))
        return [ast.copy_location(ast.Import([ast.copy_location(name, node)]), node) for name in names]

    def _package_of(self, module: str) -> str | None:
        """Return the name of the snapshot's package that holds a module, or None if it is a library."""
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names or top == "skillpin":
            return None
        for folder in (os.path.dirname(self._path), self._folder):
            base = os.path.join(folder, *module.split("."))
            is_file = os.path.isfile(f"{base}.py") and f"{base}.py" != self._path
            if is_file or os.path.isdir(base):
                return self._alias + folder.removeprefix(self._folder).replace(os.sep, ".")
        return None
