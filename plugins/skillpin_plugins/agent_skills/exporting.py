"""Writes a SKILL.md that tells an agent how to run a pin."""

import hashlib
import json
import os
import shlex
from pathlib import Path

import skillpin
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.skill_md.strict import skill_md, strict_name

_CHECKSUM_PREFIX = "<!-- Written by `skillpin export`: "
_BODY = """\
# {pin}

{description}

## Run it

{where}

```sh
{command}
```

Write lists and objects as JSON. For long text, or text with quotes, leave out `-i`, add `--inputs -` and give all the
inputs as one JSON object on stdin. Paths count from the folder where you run it. The inputs must fit this JSON Schema:

```json
{inputs}
```

## Read the result

It prints one JSON object on stdout, whatever the outcome.

| Exit code | Meaning | What to do |
|---|---|---|
| 0 | Done | Use `outputs`, and pass on any `warnings` |
| 1 | Failed | Read `error.code` and `error.message`. `skillpin resume ID --json` tries again |
| 2 | Refused before anything ran | Each of `faults` has a `message` and a `hint`. Correct the call |
| 3 | Paused for an answer or, with no `questions`, asleep until `wakes_at` | See below |
| 130, 143 | Interrupted | `skillpin resume ID --json` goes on |

`ID` is the `id` in that object. `outputs` fits this JSON Schema:

```json
{outputs}
```

## Answer a question

Each of `questions` has an `id`, the `question`, and the `schema` of its answer. Put it to the user, and never give an
approval yourself. Then run this, which goes on with the run and prints as above:

```sh
skillpin answer ID VALUE --question QUESTION_ID --json
```"""


def export(skill: skillpin.Skill, description: str, *, root: Path, into: Path, force: bool = False) -> Path:
    """Write a SKILL.md for the skill, and return its path.

    Args:
        skill: The skill that the agent is to run.
        description: What the agent is told about it.
        root: The project's folder.
        into: The skill's folder, if it has the skill's name. Otherwise that folder is made in it.
        force: Replace a file that someone has written or edited.

    Raises:
        CheckError: Such a file is in the way, or the file cannot be written.
    """
    name = strict_name(skill.pin.name)
    folder = Path(os.path.abspath(into))
    if folder.name not in (name, strict_name(skill.pin.skill)):
        folder /= name
    path = folder / "SKILL.md"
    try:
        if not force and os.path.lexists(path) and not _is_untouched(path.read_bytes(), skill):
            message = f"this file is not an untouched export of {skill.pin.name}"
            hint = "Export to another folder, or replace it with --force."
            raise skillpin.CheckError(skillpin.Fault("exists", message, hint, str(path)))
        text = _instructions(skill, description, root=root, folder=folder)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_with_checksum(text.encode(), skill))
    except OSError as error:
        hint = "Give a folder that you may write to."
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        raise skillpin.CheckError(fault) from None
    return path


def _instructions(skill: skillpin.Skill, description: str, *, root: Path, folder: Path) -> str:
    input_options = [f"-i {shlex.quote(f'{name}=<{name}>')}" for name in skill.inputs.required]
    body = _BODY.format(
        pin=skill.pin,
        description=description,
        where=_where_to_run(skill, root=root, folder=folder),
        command=" ".join(["skillpin run", str(skill.pin), "--json", *input_options]),
        inputs=json.dumps(inline(skill.inputs.schema), ensure_ascii=False),
        outputs=json.dumps(inline(skill.outputs.schema), ensure_ascii=False),
    )
    return skill_md(folder.name, description, {"pin": str(skill.pin), "version": skill.pin.version}, body)


def _where_to_run(skill: skillpin.Skill, *, root: Path, folder: Path) -> str:
    source = skill.pack.source
    if source.origin == "released":
        return f"Run this where `{source.distribution}` is installed, filling in each value:"
    place = f"`{root}`"
    if folder.is_relative_to(root):  # Then a relative path holds in every checkout of the project.
        place = f"`{os.path.relpath(root, folder)}` from this file's folder"
    return f"Run this in the project's folder, which is {place}, filling in each value:"


def _with_checksum(content: bytes, skill: skillpin.Skill) -> bytes:
    """Add a last line by which a later export can tell that nobody has edited the file."""
    checksum = hashlib.sha256(skill.pin.name.encode() + content).hexdigest()[:16]
    return content + f"\n{_CHECKSUM_PREFIX}{checksum} -->\n".encode()


def _is_untouched(content: bytes, skill: skillpin.Skill) -> bool:
    content = content.replace(b"\r\n", b"\n")  # git may have changed the line endings.
    without_checksum = content.rpartition(f"\n{_CHECKSUM_PREFIX}".encode())[0]
    return content == _with_checksum(without_checksum, skill)
