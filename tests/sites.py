"""A site-packages folder on this process's path, into which real wheels are unpacked as an installer would."""

import importlib
import shutil
import sys
import zipfile
from pathlib import Path

from kit import Folder, build_wheel, distribution, pack_distribution


class Site:
    """Every distribution in it is named `acme-...`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path = self.folder / "site-packages"
        self.wheels = self.folder / "wheels"
        self.path.mkdir(parents=True)
        self._files = {}

    def library(self, name, version, code="", dependencies=(), more=""):
        """Install `acme-<name>`, whose package is `acme_<name>`. `more` is added to its pyproject.toml."""
        files = {"__init__.py": f"VERSION = {version!r}\n{code}"}
        source = distribution(self.folder / f"{name}-{version}", f"acme-{name}", version, files, more, dependencies)
        self.install(source)

    def pack(self, name, version, files, dependencies=(), beside=None):
        """Install a pack. `beside` is the code of a second package of its distribution, `acme_beside`."""
        source = pack_distribution(self.folder / f"{name}-{version}", name, version, files, dependencies)
        if beside is not None:
            Folder(source).write("src/acme_beside/__init__.py", beside)
            with (source / "pyproject.toml").open("a") as file:
                file.write(f"[tool.hatch.build.targets.wheel]\npackages = ['src/acme_{name}', 'src/acme_beside']\n")
        self.install(source)

    def install(self, source):
        wheel = build_wheel(source, self.wheels)
        name = wheel.name.partition("-")[0]
        self.uninstall(name)
        with zipfile.ZipFile(wheel) as zipped:
            zipped.extractall(self.path)
            self._files[name] = zipped.namelist()
        importlib.invalidate_caches()

    def uninstall(self, name):
        for file in self._files.pop(name.replace("-", "_"), ()):
            (self.path / file).unlink()
        for folder in sorted(self.path.rglob("*"), reverse=True):
            if folder.is_dir() and (folder.name == "__pycache__" or not any(folder.iterdir())):
                shutil.rmtree(folder)

    def restart(self):
        """Forget what was imported from it, as a new process would."""
        for name in [name for name in sys.modules if name.startswith("acme")]:
            del sys.modules[name]
