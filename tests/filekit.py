"""A pack whose skills take and give files, and a look into the file store."""

import hashlib
import subprocess
import sys

from kit import ENVIRONMENT

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))

PACK = """
import pathlib
import skillpin
from skillpin import File

def note(text):
    with open("log", "a") as log:
        print(text, file=log)

@skillpin.skill(effects="none")
def make(text: str, name: str = "note.txt") -> File:
    note(f"make {text}")
    return File.from_bytes(text.encode(), name=name)

@skillpin.skill(effects="none")
def shout(doc: File) -> File:
    note(f"shout {doc.name}")
    return File.from_bytes(doc.read_bytes().upper(), name=doc.name)

@skillpin.skill(effects="none")
def same(doc: File) -> File:
    return doc

@skillpin.skill(effects="none")
def read(doc: File) -> str:
    note(f"read {doc.name}")
    return doc.path.read_text()
"""

CHAIN = """
inputs: {doc: file}
steps:
  loud: {uses: docs/shout@0.1.0, with: {doc: "${{ inputs.doc }}"}}
  text: {uses: docs/read@0.1.0, with: {doc: "${{ steps.loud.outputs.result }}"}}
outputs: {loud: "${{ steps.loud.outputs.result }}", text: "${{ steps.text.outputs.result }}"}
"""


def add_docs(project, more=""):
    project.write("skill_packs/docs.py", PACK + more)


def sha(content):
    return hashlib.sha256(content).hexdigest()


def stored_path(project, content):
    return project.root / f".skillpin/files/v1/content/{sha(content)[:2]}/{sha(content)}"


def stored(project):
    """The bytes of every file in the project's own store."""
    return sorted(path.read_bytes() for path in project.root.glob(".skillpin/files/v1/content/*/*"))


MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def peak_megabytes(*arguments, env=None):
    """The most memory that any process of a command took."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "skillpin", *arguments]
    return int(subprocess.run(command, env=ENVIRONMENT | (env or {}), stdout=subprocess.PIPE, check=True).stdout)
