"""The program of a worker: `python worker.py <folder of the skillpin package>`, started by `system.start_linked`.

An isolated environment has no skillpin, so this script imports the few modules that a worker needs by their paths.
Those modules may need only the standard library, `typing_extensions`, and pydantic 1 or 2.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def _make_importable(core: Path) -> None:
    """Make skillpin and its plugins importable, without the libraries that are installed beside them."""
    spec = importlib.util.spec_from_file_location("skillpin", core / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["skillpin"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["skillpin"])
    plugins = Path(__file__).parents[1]
    for name in ("skillpin_plugins", "skillpin_plugins.sdk", "skillpin_plugins.python"):
        package = ModuleType(name)  # An empty package, since a plugin's own __init__.py needs pluggy.
        package.__path__ = [str(plugins.joinpath(*name.split(".")[1:]))]
        sys.modules[name] = package


if __name__ in ("__main__", "__mp_main__"):  # The second is a process that a skill spawns with `multiprocessing`.
    _make_importable(Path(sys.argv[1]))

if __name__ == "__main__":
    from skillpin_plugins.python.worker_loop import serve

    serve()
