"""Builds wheels that hold more than a pack's own package."""

from kit import Folder, build_wheel, skill_files

FLOW = "steps: {a: {uses: text/it@1.0.0}}\noutputs: {x: '${{ steps.a.outputs.x }}'}"


def pack_files(code, version="1.0.0", package="acme_text", contract="", **more):
    """The files of the pack `text`, whose skill `it` gives `x`, by their paths in a wheel."""
    files = {
        "pack.yaml": f"name: text\nversion: {version}\n",
        "__init__.py": "",
        **skill_files("it", "outputs: {x: {}}\n" + contract, code),
        **{f"{name}.py": content for name, content in more.items()},
    }
    return {f"{package.replace('.', '/')}/{name}": content for name, content in files.items()}


def wheel_of(env, version, files, package="acme_text", more=""):
    """The wheel of `acme-text` that holds exactly these files."""
    source = Folder(env.folder / f"text-{version}")
    source.write(
        "pyproject.toml",
        "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
        f"[project]\nname = 'acme-text'\nversion = '{version}'\n"
        f"[project.entry-points.'skillpin.packs']\ntext = '{package}'\n{more}\n"
        "[tool.hatch.build.targets.wheel]\nonly-include = ['src']\nsources = ['src']\n",
    )
    for name, content in files.items():
        source.write(f"src/{name}", content)
    return build_wheel(source.root, env.wheels)


def lock_flow(project):
    flow = project.flow(FLOW)
    locked = project("lock")
    assert locked.code == 0, locked.err
    return flow
