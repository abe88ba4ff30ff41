"""A mypy plugin that holds the built-in plugins and packs to the public API, which the files in `api/` list.

import-linter sees which modules they import. This sees which attributes and methods of the core's classes they use.
"""

import tomllib
from functools import partial
from pathlib import Path

from mypy.plugin import Plugin


def read_api():
    """For each public module, its names, each with its public members."""
    api = {}
    for path in sorted(Path(__file__).with_name("api").glob("*.toml")):
        api |= tomllib.loads(path.read_text(encoding="utf-8"))
    return api


class PublicMembers(Plugin):
    def __init__(self, options):
        super().__init__(options)
        self.members = {name: members for module in read_api().values() for name, members in module.items()}

    def report_config_data(self, context):
        """Have mypy check a plugin again when the lists change."""
        return None if is_core(context.id) else self.members

    def get_attribute_hook(self, fullname):
        return self.hook_for(fullname, "default_attr_type")

    def get_method_hook(self, fullname):
        return self.hook_for(fullname, "default_return_type")

    def hook_for(self, fullname, result):
        member = fullname.rpartition(".")[2]
        is_pythons = member.endswith("__") or hasattr(Exception, member)
        if is_core(fullname) and not is_pythons:
            return partial(self.check, member, result)
        return None

    def check(self, member, result, context):
        owner = getattr(context.type, "partial_fallback", context.type)
        classes = getattr(getattr(owner, "type", None), "mro", ())
        names = [each.name for each in classes if is_core(each.fullname)]
        is_public = any(member in self.members.get(name, ()) for name in names)
        if names and not is_public and not is_core(context.api.tree.fullname):
            context.api.fail(f"{names[0]}.{member} is not public: see tests/promises/api", context.context)
        return getattr(context, result)


def is_core(name):
    return name.partition(".")[0] == "skillpin"


def plugin(version):
    return PublicMembers
