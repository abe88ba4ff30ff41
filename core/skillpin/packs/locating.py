"""Finds the folders of a package without importing it or its parents.

Other interpreters run this file as a program, so it uses the standard library alone. It then prints, as JSON, the
folders of each package that its arguments name.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec


def package_folders(package: str) -> list[str]:
    """Return the folders in which `import package` would look for its modules."""
    top, *rest = package.split(".")
    try:
        folders = _folders(find_spec(top))  # A dotted name would run the parent.
    except (ImportError, ValueError):
        folders = []
    name = top
    for part in rest:
        name = f"{name}.{part}"
        folders = [*(os.path.join(folder, part) for folder in folders), *_mapped_folders(name)]
    return folders


def package_locations(package: str) -> list[str]:
    """Return the `package_folders` and, in case it is one module, the paths of its file without the suffix."""
    locations = package_folders(package)
    with suppress(ImportError, ValueError):
        spec = None if locations or "." in package else find_spec(package)
        if spec and spec.origin:
            locations.append(os.path.splitext(spec.origin)[0])
    return locations


def _mapped_folders(name: str) -> Iterator[str]:
    """Yield the folders that an editable install maps a dotted name to, through a finder of its own."""
    finders = [(finder, [name, []]) for finder in sys.meta_path if finder is not PathFinder]
    # For a folder without __init__.py, setuptools puts a made-up entry on the path, with a finder for it.
    made_up = [entry for entry in sys.path if entry and not os.path.exists(entry)]
    if made_up:
        from pkgutil import get_importer

        finders += [(get_importer(entry), [name]) for entry in made_up]  # type: ignore[misc]
    for finder, arguments in finders:
        with suppress(ImportError, AttributeError, ValueError):
            yield from _folders(finder.find_spec(*arguments))  # type: ignore[arg-type]


def _folders(spec: ModuleSpec | None) -> list[str]:
    if not spec:
        return []
    return list(spec.submodule_search_locations or ())


if __name__ == "__main__":
    print(json.dumps([package_locations(package) for package in sys.argv[1:]]))
