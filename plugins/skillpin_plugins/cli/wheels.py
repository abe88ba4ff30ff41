"""`check --wheel`: builds a pack's distribution, and compares the wheel with the pack."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path

import skillpin


def check_wheel(project: skillpin.Project, path: Path) -> list[skillpin.Fault]:
    source = next((folder for folder in (path, *path.parents) if (folder / "pyproject.toml").is_file()), None)
    packs = [pack for pack in project.packs() if source and pack.digest and pack.source.folder.is_relative_to(source)]
    packs = [
        pack for pack in packs if pack.source.folder.is_relative_to(path) or path.is_relative_to(pack.source.folder)
    ]
    if not source or not packs:
        hint = "Give the folder of a pack that has a pyproject.toml. `skillpin new pack` makes one."
        return [skillpin.Fault("wheel-build", "there is no distribution of a sound pack here", hint, str(path))]
    recipe = str(source / "pyproject.toml")
    with tempfile.TemporaryDirectory() as scratch:
        if complaint := _build(source, scratch):
            return [skillpin.Fault("wheel-build", "the wheel cannot be built", complaint, recipe)]
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            return [fault for pack in packs for fault in _compare(pack, wheel, recipe)]


def _build(source: Path, into: str) -> str:
    """What went wrong, if anything."""
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", into, str(source)]
    if not find_spec("pip"):
        uv = shutil.which("uv")
        if not uv:
            return "Building needs pip or uv. Install one."
        command = [uv, "build", "-q", "--wheel", "--python", sys.executable, "-o", into, str(source)]
    litter = ("build", "*.egg-info", "src/*.egg-info")
    before = {each for pattern in litter for each in source.glob(pattern)}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    for made in {each for pattern in litter for each in source.glob(pattern)} - before:
        shutil.rmtree(made)
    return "\n".join(done.stderr.strip().splitlines()[-12:]) or "The builder said nothing." if done.returncode else ""


def _compare(pack: skillpin.Pack, wheel: zipfile.ZipFile, recipe: str) -> Iterator[skillpin.Fault]:
    from packaging.version import InvalidVersion, Version

    built = PathDistribution(next(each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")))
    names, folder = set(wheel.namelist()), pack.source.folder
    points = {point.name: point.value.partition(":")[0] for point in built.entry_points.select(group="skillpin.packs")}
    package = points.get(pack.name, "")
    if not package or not folder.as_posix().endswith("/" + package.replace(".", "/")):
        found = f'points at "{package}"' if package else "is missing"
        hint = f'Under [project.entry-points."skillpin.packs"] write: {pack.name} = "{folder.name}"'
        yield skillpin.Fault("wheel-entry-point", f'the entry point of pack "{pack.name}" {found}', hint, recipe)
        package = folder.name
    try:
        public = Version(built.version).public  # 1.0.0.post1 and 1.0.0+corp.1 are other builds of 1.0.0.
        is_same = Version(pack.version) in (Version(public), Version(public.partition(".post")[0]))
    except InvalidVersion:
        is_same = False
    if not is_same:
        message = f"the wheel's version is {built.version}, but the pack's is {pack.version}"
        yield skillpin.Fault("wheel-version", message, "Give pyproject.toml and pack.yaml the same version.", recipe)
    hint = "With setuptools, list it under package-data. With hatchling, see that git does not ignore it."
    for file in pack.files:
        if f"{package.replace('.', '/')}/{file}" not in names:
            yield skillpin.Fault("wheel-missing-file", f"the wheel leaves out {file}", hint, str(folder / file))
