"""A SKILL.md that tells an agent how to run a pin."""

import hashlib
import json
import os
import shlex
from pathlib import Path

import skillpin
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.skill_md.strict import skill_md, strict_name

_SEAL = "<!-- Written by `skillpin export`: "
_BODY = """\
# {pin}

{about}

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
| 3 | Paused for an answer | See below |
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


def export(skill: skillpin.Skill, about: str, root: Path, into: Path, force: bool) -> Path:
    """Write the file, and return its path. `into` is the skill's folder if it has its name, and otherwise holds that.

    Raises `CheckError`.
    """
    name = strict_name(skill.pin.name)
    into = Path(os.path.abspath(into))
    folder = into if into.name in (name, strict_name(skill.pin.skill)) else into / name
    path = folder / "SKILL.md"
    try:
        if not force and os.path.lexists(path) and not _is_untouched(path.read_bytes(), skill):
            message = f"this file is not an untouched export of {skill.pin.name}"
            hint = "Export to another folder, or replace it with --force."
            raise skillpin.CheckError(skillpin.Fault("exists", message, hint, str(path)))
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_sealed(_instructions(skill, about, root, folder).encode(), skill))
    except OSError as error:
        hint = "Give a folder that you may write to."
        raise skillpin.CheckError(
            skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        ) from None
    return path


def _instructions(skill: skillpin.Skill, about: str, root: Path, folder: Path) -> str:
    pairs = [f"-i {shlex.quote(f'{name}=<{name}>')}" for name in skill.inputs.required]
    body = _BODY.format(
        pin=skill.pin,
        about=about,
        where=_where(skill, root, folder),
        command=" ".join(["skillpin run", str(skill.pin), "--json", *pairs]),
        inputs=json.dumps(inline(skill.inputs.schema), ensure_ascii=False),
        outputs=json.dumps(inline(skill.outputs.schema), ensure_ascii=False),
    )
    return skill_md(folder.name, about, {"pin": str(skill.pin), "version": skill.pin.version}, body)


def _where(skill: skillpin.Skill, root: Path, folder: Path) -> str:
    source = skill.pack.source
    if source.origin == "released":
        return f"Run this where `{source.distribution}` is installed, filling in each value:"
    # From inside the project the way holds in every checkout.
    place = f"`{os.path.relpath(root, folder)}` from this file's folder" if folder.is_relative_to(root) else f"`{root}`"
    return f"Run this in the project's folder, which is {place}, filling in each value:"


def _sealed(content: bytes, skill: skillpin.Skill) -> bytes:
    seal = hashlib.sha256(skill.pin.name.encode() + content).hexdigest()[:16]
    return content + f"\n{_SEAL}{seal} -->\n".encode()


def _is_untouched(content: bytes, skill: skillpin.Skill) -> bool:
    content = content.replace(b"\r\n", b"\n")
    return content == _sealed(content.rpartition(f"\n{_SEAL}".encode())[0], skill)
