"""Programs for the tests, from the PATH or else from Debian. One run of pytest fetches each only once."""

import os
import shutil
import subprocess

from once import once


def programs(package, tmp_path_factory, *names):
    """The path of each. The package is only unpacked, since installing it would start a service."""
    if all(found := [shutil.which(name) for name in names]):
        return found
    folder = _unpacked(tmp_path_factory, package, "download", package)
    return [next(folder.glob(f"usr/*bin/{name}")) for name in names]


def chromium(tmp_path_factory):
    """Its path and its environment. It is unpacked with a font, and with the libraries that this machine lacks."""
    if found := shutil.which("chromium"):
        return found, dict(os.environ)
    only_fetch = ["-y", "--download-only", "--no-install-recommends", "-o", "Debug::NoLocking=1"]
    packages = ["chromium-headless-shell", "fonts-liberation"]
    folder = _unpacked(tmp_path_factory, "chromium", "install", *only_fetch, *packages)
    own = tmp_path_factory.mktemp("fonts")
    fonts = f"<dir>/usr/share/fonts</dir><dir>{folder}/usr/share/fonts</dir><cachedir>{own}/cache</cachedir>"
    (own / "fonts.conf").write_text(f"<fontconfig>{fonts}</fontconfig>")
    libraries = ":".join(sorted({str(path.parent) for path in folder.rglob("lib*.so*")}))
    env = {**os.environ, "LD_LIBRARY_PATH": libraries, "FONTCONFIG_FILE": str(own / "fonts.conf")}
    return folder / "usr/lib/chromium/chromium-headless-shell", env


def _unpacked(tmp_path_factory, name, *fetching):
    """A folder with the files of the packages that `apt-get` fetches with those arguments."""
    lists = once(tmp_path_factory, "apt", lambda folder: _apt(folder, folder, "update"))

    def unpack(folder):
        _apt(lists, folder, *fetching)
        for package in list(folder.rglob("*.deb")):
            subprocess.run(["dpkg-deb", "-x", package, folder], check=True)

    return once(tmp_path_factory, name, unpack)


def _apt(lists, cache, *arguments):
    for folder in (lists / "lists/partial", cache / "archives/partial"):
        folder.mkdir(parents=True, exist_ok=True)
    options = ["-o", f"Dir::State::Lists={lists}/lists", "-o", f"Dir::Cache={cache}"]
    subprocess.run(["apt-get", "-qq", *options, *arguments], cwd=cache, check=True)
