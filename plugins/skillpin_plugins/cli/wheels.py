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

from packaging.version import InvalidVersion, Version

import skillpin

_BUILD_LEFTOVERS = ("build", "*.egg-info", "src/*.egg-info")
_MAX_ERROR_LINES = 12


def check_wheel(project: skillpin.Project, path: Path) -> list[skillpin.Fault]:
    """Build the distribution that holds the path, and return what its wheel lacks of the packs there."""
    source = _distribution_folder(path)
    packs = _packs_at(project, source, path) if source else []
    if not source or not packs:
        hint = "Give the folder of a pack that has a pyproject.toml. `skillpin new pack` makes one."
        return [skillpin.Fault("wheel-build", "there is no distribution of a sound pack here", hint, str(path))]
    pyproject = str(source / "pyproject.toml")
    with tempfile.TemporaryDirectory() as out_folder:
        build_error = _build(source, out_folder)
        if build_error:
            return [skillpin.Fault("wheel-build", "the wheel cannot be built", build_error, pyproject)]
        with zipfile.ZipFile(next(Path(out_folder).glob("*.whl"))) as wheel:
            return [fault for pack in packs for fault in _compare(pack, wheel, pyproject)]


def _distribution_folder(path: Path) -> Path | None:
    """Return the nearest folder upwards that has a pyproject.toml."""
    for folder in (path, *path.parents):
        if (folder / "pyproject.toml").is_file():
            return folder
    return None


def _packs_at(project: skillpin.Project, source: Path, path: Path) -> list[skillpin.Pack]:
    """Return the readable packs of the distribution in `source` that hold the path, or lie below it."""
    packs = []
    for pack in project.packs():
        folder = pack.source.path
        is_at_path = folder.is_relative_to(path) or path.is_relative_to(folder)
        if pack.digest and folder.is_relative_to(source) and is_at_path:
            packs.append(pack)
    return packs


def _build(source: Path, out_folder: str) -> str | None:
    """Build a wheel, and leave the source as it was. Return what went wrong, or None."""
    if find_spec("pip"):
        command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", out_folder, str(source)]
    elif uv := shutil.which("uv"):
        command = [uv, "build", "-q", "--wheel", "--python", sys.executable, "-o", out_folder, str(source)]
    else:
        return "Building needs pip or uv. Install one."
    already_there = _leftovers(source)
    build = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    for folder in _leftovers(source) - already_there:
        shutil.rmtree(folder)
    if build.returncode == 0:
        return None
    last_lines = build.stderr.strip().splitlines()[-_MAX_ERROR_LINES:]
    return "\n".join(last_lines) or "The builder said nothing."


def _leftovers(source: Path) -> set[Path]:
    return {folder for pattern in _BUILD_LEFTOVERS for folder in source.glob(pattern)}


def _compare(pack: skillpin.Pack, wheel: zipfile.ZipFile, pyproject: str) -> Iterator[skillpin.Fault]:
    """Yield the faults of the wheel's entry point, version and files."""
    dist_info = next(entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info"))
    built = PathDistribution(dist_info)
    folder = pack.source.folder
    location = pack.source.path.with_suffix("") if pack.source.module else folder

    entry_points = built.entry_points.select(group="skillpin.packs")
    packages = {point.name: point.value.partition(":")[0] for point in entry_points}
    package = packages.get(pack.name, "")
    if pack.source.module:  # Its entry point gives it a name, which need not be its file's.
        package = next((value for value in packages.values() if value.split(".")[-1] == location.name), package)
    if not package or not location.as_posix().endswith("/" + package.replace(".", "/")):
        problem = f'points at "{package}"' if package else "is missing"
        hint = f'Under [project.entry-points."skillpin.packs"] write: {pack.name} = "{location.name}"'
        yield skillpin.Fault("wheel-entry-point", f'the entry point of pack "{pack.name}" {problem}', hint, pyproject)
        package = location.name

    states_version = pack.source.has_pack_file or any(b"__version__" in pack.read(file) for file in pack.files)
    if states_version and not _is_build_of(built.version, pack.version):
        message = f"the wheel's version is {built.version}, but the pack's is {pack.version}"
        yield skillpin.Fault("wheel-version", message, "Give pyproject.toml and pack.yaml the same version.", pyproject)

    in_wheel = set(wheel.namelist())
    hint = "With setuptools, list it under package-data. With hatchling, see that git does not ignore it."
    parents = package.split(".")[:-1] if pack.source.module else package.split(".")
    for file in pack.files:
        if "/".join([*parents, file]) not in in_wheel and (pack.source.has_pack_file or file != "pack.yaml"):
            yield skillpin.Fault("wheel-missing-file", f"the wheel leaves out {file}", hint, str(folder / file))
    if any(skill.needs_import for skill in pack.skills.values()):
        message = "the wheel lacks contracts, so its users must import it to list its skills, and cannot `diff` it"
        hint = "Run `skillpin check --fix`, and ship the file that it writes."
        yield skillpin.Fault("no-contracts", message, hint, str(pack.source.path), severity="warning")


def _is_build_of(wheel_version: str, pack_version: str) -> bool:
    """Tell whether the wheel has the pack's version. 1.0.0.post1 and 1.0.0+corp.1 are other builds of 1.0.0."""
    try:
        public = Version(wheel_version).public
        without_post = public.partition(".post")[0]
        return Version(pack_version) in (Version(public), Version(without_post))
    except InvalidVersion:
        return False
