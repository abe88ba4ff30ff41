"""Tells a host program that has imported a pack that the pack's skills run in another copy of it."""

import logging
import sys
from importlib.metadata import entry_points
from pathlib import Path

import skillpin

_LOG = logging.getLogger("skillpin.packs")
_reported: set[Path] = set()  # The packs that this process has logged, by their paths.


def warn_of_host_copy(pack: skillpin.Pack) -> None:
    """Log once if the pack, which is about to run from a snapshot, has also been imported in the usual way."""
    source = pack.source
    if pack.in_place or pack.name == "std" or source.path in _reported:
        return
    module = _imported_name(source)
    if not module:
        return
    _reported.add(source.path)
    if any(f"{point.module}.".startswith(f"{module}.") for point in entry_points(group="skillpin.plugins")):
        return  # skillpin itself has imported it, for the plugin that it holds.
    _LOG.warning(
        'This program has imported "%s", but the skills of pack "%s" run in a copy of their own. The two share no '
        "state: what the program sets or patches there does not reach the skills. Pass values with "
        "`Project(config=...)`, and objects with `Project(resources=...)`. In tests, use `Project(in_place=True)`.",
        module,
        pack.name,
    )


def _imported_name(source: skillpin.PackSource) -> str | None:
    """Return the name under which the process has the pack, such as `billing` or `skill_packs.billing`."""
    if source.distribution and source.package in sys.modules:
        return source.package
    parts = (*source.path.parent.parts[-2:], source.path.stem)
    for name in (".".join(parts[start:]) for start in range(len(parts))):
        names = getattr(sys.modules.get(name), "__dict__", {})
        places = [*(names.get("__path__") or ()), names.get("__file__")]
        if any(place and Path(place).resolve() == source.path for place in places):
            return name
    return None
