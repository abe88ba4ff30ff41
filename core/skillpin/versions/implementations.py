"""Compares the implementations of two skills: their files, their keys, and the skills that they use."""

import posixpath
from dataclasses import dataclass, field

from skillpin.faults import listed
from skillpin.packs.changes import changes, contract_of
from skillpin.packs.pack import Skill
from skillpin.packs.reach import code_hash, files_of, keys_of, skills_of
from skillpin.packs.snapshot import differences
from skillpin.pins import Pin
from skillpin.values import is_same

_MAX_NAMED = 5


@dataclass
class Difference:
    """What differs: the parts that the skill is `known` to use, and the `possible` ones. False if nothing does."""

    known: list[str] = field(default_factory=list)
    possible: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.known or self.possible)

    def in_words(self, subject: str) -> str:
        """Return a sentence that says how `subject` changed."""
        if self.known:
            return f"{subject} changed: {listed(self.known, _MAX_NAMED)}"
        return f"{subject} may have changed, since it may read {listed(self.possible, _MAX_NAMED)}"


def compare(old: Skill, new: Skill) -> Difference:
    """Compare all that two skills can reach, but for their own contracts."""
    found = compare_alone(old, new)
    used_before, used_now = skills_of(old), skills_of(new)
    for pin in sorted(used_before.keys() | used_now.keys()):
        inner = _compare_used(pin, used_before.get(pin), used_now.get(pin))
        if inner.known:
            found.known.append(f"the skill {pin} that it uses")
        found.possible += [file for file in inner.possible if file not in found.possible]
    before, after = old.pack.source.libraries, new.pack.source.libraries
    if before is not None and after is not None:
        found.known += [f"the library {name}" for name in differences(before, after)]
    return found


def _compare_used(pin: Pin, old: Skill | None, new: Skill | None) -> Difference:
    """Compare two versions of a skill that is used. Its contract counts too, and so does its absence."""
    if not old or not new or changes(contract_of(old), contract_of(new)):
        return Difference([str(pin)])
    return compare_alone(old, new)


def compare_alone(old: Skill, new: Skill) -> Difference:
    """Compare the files and the keys of two skills, leaving aside the skills that they use."""
    if (old.pack.digest, old.file, old.spec) == (new.pack.digest, new.file, new.spec):
        return Difference()
    # A file of the old skill's own folder comes last, so that it wins over the one that it stands for.
    old_files, new_files = files_of(old), files_of(new)
    reached = sorted(old_files.items(), key=lambda entry: _counterpart(entry[0], old, new) != entry[0])
    before = {_counterpart(file, old, new): (code_hash(old, file, old_files), is_known) for file, is_known in reached}
    after = {file: (code_hash(new, file, new_files), is_known) for file, is_known in new_files.items()}
    found = Difference()
    for file in sorted(before.keys() | after.keys()):
        old_hash, was_known = before.get(file) or (code_hash(old, _counterpart(file, new, old), old_files), False)
        new_hash, is_known = after.get(file) or (code_hash(new, file, new_files), False)
        if old_hash != new_hash:
            files = found.known if was_known or is_known else found.possible
            files.append(file)
    old_keys, new_keys = keys_of(old), keys_of(new)
    for key in dict.fromkeys([*old_keys, *new_keys]):
        if not is_same(old_keys.get(key), new_keys.get(key)):
            found.known.append(f"`{key}` in {posixpath.basename(new.file)}")
    if not found.known:  # The same line, such as `from .. import rates`, may name another file from another folder.
        old_used = {file for file, (_, was_known) in before.items() if was_known}
        found.known = sorted(file for file, (_, is_known) in after.items() if is_known and file not in old_used)
    return found


def _counterpart(file: str, skill: Skill, other: Skill) -> str:
    """Name the file that stands for `file` in another version of a skill, which may have a folder of its own."""
    folder = posixpath.dirname(skill.file)
    prefix = f"{folder}/" if folder else ""
    if not file.startswith(prefix):
        return file
    return posixpath.join(posixpath.dirname(other.file), file.removeprefix(prefix))
