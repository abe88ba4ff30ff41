"""The files that `init` and `new` write."""

SETTINGS = """\
# This file marks the project's root. Every key is optional; these are the defaults.
packs: [skill_packs]   # folders that are, or hold, working packs
flows: [flows]
durability: full       # full: survives power loss. normal: survives a killed process
"""

FLOW = """\
name: NAME
description: Greet someone.
inputs:
  name: {type: string, default: world}
steps:
  greet:
    uses: std/template@1.0.0
    with:
      template: Hello, {{ name }}!
      values:
        name: ${{ inputs.name }}
outputs:
  text: ${{ steps.greet.outputs.text }}
examples:
  - with: {name: Ada}
    outputs: {text: "Hello, Ada!"}
"""

PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{distribution}"
dynamic = ["version"]
description = "Skills for skillpin."
requires-python = ">=3.11"
dependencies = []

[project.entry-points."skillpin.packs"]
{name} = "{package}"

# The version is written once, in pack.yaml.
[tool.hatch.version]
path = "src/{package}/pack.yaml"
pattern = '''(?m)^version: *["']?(?P<version>[^"'\\s]+)'''

[tool.hatch.build.targets.wheel]
packages = ["src/{package}"]
"""

PACK = """\
name: {name}
version: 0.1.0
description: Say here what the pack is for.
"""

SKILL = """\
name: {name}
version: 0.1.0
description: Greet someone.
python: {function}.py:{function}
inputs:
  name: string
outputs:
  text: string
examples:
  - with: {{name: Ada}}
    outputs: {{text: "Hello, Ada!"}}
"""

CODE = """\
def {function}(name: str) -> str:
    return f"Hello, {{name}}!"
"""

DECORATED_SKILL = '''\
@skillpin.skill(
    "0.1.0",{name_argument}
    effects="none",  # Or "reads", or "writes".
    examples=[{{"with": {{"name": "Ada"}}, "outputs": {{"result": "Hello, Ada!"}}}}],
)
def {function}(name: str) -> str:
    """Greet someone."""
    return f"Hello, {{name}}!"
'''

PYTHON_FLOW = '''\
import skillpin

template = skillpin.use("std/template@1.0.0")


@skillpin.flow(examples=[{{"with": {{"name": "Ada"}}, "outputs": {{"result": "Hello, Ada!"}}}}])
async def {function}(name: str = "world") -> str:
    """Greet someone."""
    greeting = await template(template="Hello, {{{{ name }}}}!", values={{"name": name}})
    return greeting["text"]
'''

FIRST_PYTHON_FLOW = '''\
import skillpin

greet = skillpin.use("hello/greet@0.1.0")


@skillpin.flow(examples=[{"with": {"name": "Ada"}, "outputs": {"result": "Hello, Ada!"}}])
async def hello(name: str = "world") -> str:
    """Greet someone."""
    greeting = await greet(name=name)
    return greeting["result"]
'''
