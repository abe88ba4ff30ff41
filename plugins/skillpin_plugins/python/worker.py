"""The program of a worker: `python worker.py <folder of the skillpin package>`, started by `system.start_linked`.

An isolated environment has no skillpin. This lends it the few modules that need only the standard library and pydantic.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def _borrow(core: Path) -> None:
    spec = importlib.util.spec_from_file_location("skillpin", core / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["skillpin"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["skillpin"])
    plugins = Path(__file__).parents[1]
    for name in ("skillpin_plugins", "skillpin_plugins.sdk", "skillpin_plugins.otel", "skillpin_plugins.python"):
        sys.modules[name] = ModuleType(name)  # Not their own __init__.py, which needs pluggy.
        sys.modules[name].__path__ = [str(plugins.joinpath(*name.split(".")[1:]))]


if __name__ in ("__main__", "__mp_main__"):
    _borrow(Path(sys.argv[1]))

if __name__ == "__main__":
    from skillpin_plugins.python.worker_loop import serve

    serve()
