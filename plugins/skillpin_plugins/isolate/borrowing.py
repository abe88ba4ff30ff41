"""What an environment with a pack's locked libraries takes from this process's own, in place of an index."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def local_installs(versions: Mapping[str, str]) -> Iterator[str]:
    """Yield a line of a requirements file for each library that is installed in this version from a local path."""
    for name, version in versions.items():
        with suppress(metadata.PackageNotFoundError, ValueError, KeyError):
            distribution = metadata.distribution(name)
            origin = json.loads(distribution.read_text("direct_url.json") or "")
            address = urlsplit(origin["url"])
            is_there = address.scheme == "file" and Path(url2pathname(address.path)).exists()
            if is_there and distribution.version.partition("+")[0] == version:
                is_editable = origin.get("dir_info", {}).get("editable")
                yield f"-e {origin['url']}" if is_editable else f"{name} @ {origin['url']}"


def copy_pydantic(site_packages: Path, present: Mapping[str, str]) -> bool:
    """Copy pydantic, which workers need, to an environment that has the libraries `present`.

    Returns:
        False if nothing was copied, since those libraries may not suit it or its files are not known.
    """
    needed = _with_dependencies("pydantic")
    if any(present.get(name, found.version) != found.version or not found.files for name, found in needed.items()):
        return False
    for name in needed.keys() - present.keys():
        for file in needed[name].files or ():
            if ".." not in file.parts and Path(file.locate()).is_file():
                (site_packages / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), site_packages / file)
    return True


def _with_dependencies(name: str) -> dict[str, metadata.Distribution]:
    distribution = metadata.distribution(name)
    found: dict[str, metadata.Distribution] = {canonicalize_name(name): distribution}
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found |= _with_dependencies(requirement.name)
    return found
