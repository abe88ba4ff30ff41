"""Programs for the tests, from the PATH or else from Debian."""

import os
import shutil
import subprocess


def programs(package, folder, *names):
    """The path of each. The package is only unpacked into `folder`, since installing it would start a service."""
    if all(found := [shutil.which(name) for name in names]):
        return found
    _unpack(folder, "download", package)
    return [next(folder.glob(f"usr/*bin/{name}")) for name in names]


def chromium(folder):
    """Its path and its environment. It is unpacked with a font, and with the libraries that this machine lacks."""
    if found := shutil.which("chromium"):
        return found, dict(os.environ)
    only_fetch = ["-y", "--download-only", "--no-install-recommends", "-o", "Debug::NoLocking=1"]
    _unpack(folder, "install", *only_fetch, "chromium-headless-shell", "fonts-liberation")
    fonts = f"<dir>/usr/share/fonts</dir><dir>{folder}/usr/share/fonts</dir><cachedir>{folder}/fonts</cachedir>"
    (folder / "fonts.conf").write_text(f"<fontconfig>{fonts}</fontconfig>")
    libraries = ":".join(sorted({str(path.parent) for path in folder.rglob("lib*.so*")}))
    env = {**os.environ, "LD_LIBRARY_PATH": libraries, "FONTCONFIG_FILE": str(folder / "fonts.conf")}
    return folder / "usr/lib/chromium/chromium-headless-shell", env


def _unpack(folder, *fetching):
    for name in ("lists", "archives"):
        (folder / name / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    for command in ([*apt, "update"], [*apt, *fetching]):
        subprocess.run(command, cwd=folder, check=True)
    for package in list(folder.rglob("*.deb")):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
