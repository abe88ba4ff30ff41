"""Spoils valid files in the ways that people and tools do, and in some that they do not."""

import copy
import json

import yaml

import skillpin

TEXTS = [
    *["", " ", "\n", "a\nb", "\0", "a\0b", "\x1b[2J", "é", "名前", "٣", "²", "ß" * 300, "a" * 5000, "-", "--x", "*", "?", "[", "(", "\\", "'", '"', "%s", "{x}", "{", "{0}", "{}", "x-a", "<<", "a.b", "a/b", "a b", "1", "007", "null"],
    *["string", "integer", "object", "string[]", "Card", "Card[]", "Tree", "[]", "date", "#", "#/", "#/items", "#/$defs/Card", "#/$defs/N", "#/properties", "#/type", "#/anyOf/0", "#/anyOf/9", "#/%ff", "#/enum/0", "#/default", "(a+)+$", "(?<"],
    *["0s", "1ms", "999999999w", "1e9", "-1s", "1.2", "1.0.0", "1.0.0-rc.1", "9" * 5000, "1" * 200 + ".0.0", "keep", "continue", "warn"],
    *["demo/count", "demo/count@1.0.0", "demo/count@^1", "demo/count@", "demo/twice@1.0.0", "demo/judge@1.0.0", "std/chunk@1.0.0", "std/fail@1.0.0", "@", "a@b/c"],
    *["code.py", "code.py:main", "code.py:", ":main", "code.py:Card", "code.py:date", "code.py:main.x", "../count/code.py:main", "skill.yaml", "flow.yaml", "prompt.md", "../pack.yaml", "first", "each", "text", "words"],
    *[f"${{{{ {source} }}}}" for source in ("", "inputs", "steps", "run", "item", "index", "previous", "outputs", "event", "env", "env.PATH is defined", "response", "inputs.text", "inputs.card.tags[0]", "inputs[0]", "inputs[inputs.text]", "steps[0]", "steps[inputs.text]", "steps.first", "steps.first.outputs", "steps.first.outputs[1]", "steps.each.outputs[-1].words", "steps.each.failures", "steps.first.error.code", "steps | map(attribute='x')", "item.a", "[]", "{}", "{1: 2}", "null", "true", "1 / 0", "2 ** 4000", "1e999", "'\\ud800'", "[[1]] | sum", "inputs.text == 1e999")],
    "${{", "a ${{ inputs.text }} }}",
]  # fmt: skip
VALUES = [
    None, True, False, 0, -1, 1, 2, 2.0, 0.5, 1e-320, 1e308, 2**63, 10**400, [], {}, [None], [[]], [{}], [1, "a"], {"": None}, {"a": {"b": []}},
    {"$ref": "#"}, {"allOf": [{"$ref": "#"}]}, {"not": {"$ref": "#"}}, {"type": []}, {"type": [[]]}, {"enum": []}, {"items": False}, {"anyOf": [True, False]}, {"const": {"$ref": "#/$defs/Card"}}, {"type": "string", "default": None},
]  # fmt: skip
KEYS = "type items properties required enum const default optional $ref $defs anyOf oneOf allOf not prefixItems pattern format minimum maxItems multipleOf examples additionalProperties patternProperties uses with if needs for_each repeat fallback approve checks retry timeout outputs inputs mock answers on concurrency budget".split()
SYNTAX = [*":-[]{},&*!|>'\"#%?\t\r\n \\", ": ", "- ", "&a ", "*a", "<<: ", "${{", "}}", "\n---\n", "\ufeff", "\x85", "\u2028", "\xa0", "\0", "\\u0000", "\\ud800", "!!str ", "!!int ", "%YAML 1.3\n", "\U0001f600"]  # fmt: skip


def spoil(text, random):
    """The bytes of a YAML or JSON file with one to three changes, to its structure or else to its text."""
    if random.random() < 0.25:
        return spoil_text(text, random)
    box = [skillpin.load_yaml(text.encode(), "seed")]
    for _ in range(random.choice([1, 1, 2, 3])):
        _change(box, random)
    if text.startswith("{"):
        return json.dumps(box[0], indent=2).encode()
    return yaml.dump(
        box[0], Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=random.random() < 0.2
    ).encode()


def spoil_text(text, random):
    content = text.encode()
    for _ in range(random.randint(1, 3)):
        start, other = (random.randint(0, len(content)) for _ in "ab")
        piece = random.choice(SYNTAX).encode()
        new = random.choice([b"", piece, piece, piece * 200, content[other : other + 30], random.randbytes(1)])
        content = content[:start] + new + content[start + random.choice([0, 0, 0, 1, 1, 10, len(content)]) :]
    return content


def _change(box, random):
    places = list(_places(box))
    parent, key = random.choice(places)
    donor, its_key = random.choice(places)
    value = copy.deepcopy(random.choice([random.choice(TEXTS), random.choice(VALUES), donor[its_key]]))
    name = random.choice([random.choice(TEXTS), random.choice(KEYS), random.choice(KEYS), str(its_key)])
    match random.choice(["replace", "replace", "replace", "add", "add", "rename", "remove", "wrap"]):
        case "add" if isinstance(parent, dict):
            parent[name] = value
        case "add":
            parent.append(value)
        case "rename" if isinstance(parent, dict):
            parent[name] = parent.pop(key)
        case "remove" if parent is not box:
            del parent[key]
        case "wrap":
            parent[key] = random.choice([[parent[key]], {name: parent[key]}])
        case _:
            parent[key] = value


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
