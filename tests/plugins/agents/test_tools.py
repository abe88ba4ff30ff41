"""`Project.tools`, called as a framework calls it. tests/services/test_frameworks.py has the frameworks themselves."""

import asyncio
import inspect
import json
import re
import typing

import pydantic
import pytest

import skillpin
from kit import add_work, wait_for

ECHO = "def main(**inputs): return {'got': inputs}"
RUN_ID = r"\d{8}-\d{6}-\w{8}"


def call(tool, /, **arguments):
    return asyncio.run(tool(**arguments))


def model_of(tool):
    """The model that a framework makes of a function."""
    hints = typing.get_type_hints(tool, include_extras=True)
    parameters = inspect.signature(tool).parameters.values()
    fields = {each.name: (hints[each.name], ... if each.default is each.empty else each.default) for each in parameters}
    return pydantic.create_model("Arguments", **fields)


def test_a_tool_is_a_described_async_function_whose_calls_are_runs(project):
    contract = """
    description: Add two numbers.
    when: a sum is wanted
    inputs: {a: {type: integer, description: "The\\n first."}, b: {type: integer, default: 2}}
    outputs: {sum: integer}
    """
    project.skill("add", contract, "def main(a: int, b: int = 2) -> int: return a + b")
    with skillpin.Project() as opened:
        (tool,) = opened.tools()
        assert call(tool, a=1) == {"sum": 3}
        (run,) = opened.runs()
    assert inspect.iscoroutinefunction(tool)
    assert tool.name == tool.__name__ == "demo__add"
    assert tool.description == "Add two numbers.\nUse when: a sum is wanted"
    assert tool.__doc__ == f"{tool.description}\n\nArgs:\n    a: The first."
    assert tool.schema["required"] == ["a"]
    assert typing.get_type_hints(tool) == {"a": int, "b": int | None, "return": dict[str, typing.Any] | str}
    assert inspect.signature(tool).parameters["b"].default == 2
    assert (run.flow, run.status, run.caller) == ("demo/add@1.0.0", "succeeded", {"tool": "demo__add"})


def test_patterns_are_those_of_serve_and_one_that_names_nothing_is_refused(project):
    add_work(project)
    project.flow("steps: {a: {uses: demo/work@1.0.0}}", "hello")
    with skillpin.Project() as opened:
        assert [tool.name for tool in opened.tools()] == ["demo__work", "flow__hello"]
        assert [tool.name for tool in opened.tools("std/chunk", "hello")] == ["std__chunk", "flow__hello"]
        with pytest.raises(skillpin.CheckError, match='"dmeo" names nothing'):
            opened.tools("demo", "dmeo")
    with skillpin.Project(disable_plugins=["agents"]) as opened, pytest.raises(skillpin.CheckError) as raised:
        opened.tools()
    assert raised.value.faults[0].code == "missing-plugin"


@pytest.mark.filterwarnings("error")
def test_inputs_that_cannot_be_parameters_get_other_names(project):
    names = ["from", "from_", "_id", "_", "_1", "config", "schema", "model_config", "größe"]
    project.skill("echo", f"inputs: {dict.fromkeys(names, 'string')}\noutputs: {{got: object}}", ECHO)
    with skillpin.Project() as opened:
        (tool,) = opened.tools()
        parameters = list(inspect.signature(tool).parameters)
        arguments = model_of(tool)(**dict(zip(parameters, names, strict=True))).model_dump()
        assert call(tool, **arguments) == {"got": dict(zip(names, names, strict=True))}
    assert parameters == ["from__", "from_", "id_", "input_", "input_1", "config_", "schema_", "model_config_", "größe"]
    assert list(tool.schema["properties"]) == tool.schema["required"] == parameters


@pytest.mark.filterwarnings("error")
def test_null_and_defaults_that_a_framework_fills_in_mean_left_out_unless_null_is_a_value(project):
    contract = """
    inputs:
      size: {type: number, default: 5}
      note: {type: string, optional: true}
      owner: {type: [string, "null"], optional: true}
      card: {type: object, properties: {title: {type: string}}, optional: true}
    outputs: {got: object}
    """
    project.skill("echo", contract, ECHO)
    with skillpin.Project() as opened:
        (tool,) = opened.tools()
        model = model_of(tool)
        assert call(tool, **vars(model())) == {"got": {"size": 5}}
        nulls = model(size=None, note=None, owner=None, card={"title": None})
        assert call(tool, **vars(nulls)) == {"got": {"size": 5, "owner": None, "card": {}}}
    assert skillpin.compile_schema(model.model_json_schema()).is_valid(vars(nulls))
    assert type(model(size=2).size) is int


@pytest.mark.parametrize(
    ("effects", "advice"), [("", "do not call again unless they agree."), ("effects: reads", "has changed nothing.")]
)
def test_a_failure_names_its_run_and_says_whether_a_second_call_is_safe(project, effects, advice):
    project.skill("pay", effects, "def main(): raise ValueError('no funds')")
    with skillpin.Project() as opened:
        words = call(*opened.tools())
        assert opened.get_run(re.search(RUN_ID, words)[0]).status == "failed"
    assert words.startswith("error[exception] ValueError: no funds\n")
    assert words.endswith(advice)
    assert "Traceback" not in words


def test_a_refusal_says_that_nothing_ran(project):
    project.skill("echo", "inputs: {n: {type: integer, minimum: 1}}\noutputs: {got: object}", ECHO)
    with skillpin.Project() as opened:
        words = call(*opened.tools(), n=0)
        assert opened.runs() == []
    assert re.fullmatch(r'error\[bad-input\] input "n".*\nNothing ran\.', words)


def test_a_degraded_result_shows_its_warning(project):
    add_work(project)
    step = "{uses: demo/work@1.0.0, with: {fails: 1}, fallback: {outputs: {name: x, attempt: 0, key: k, feedback: 0}}}"
    project.flow(f"steps: {{a: {step}}}\noutputs: {{name: '${{{{ steps.a.outputs.name }}}}'}}")
    with skillpin.Project() as opened:
        result = call(*opened.tools("main"))
    assert result["name"] == "x"
    assert "is down" in result["skillpin/warnings"][0]


def test_calling_again_after_a_pause_starts_nothing_and_then_gives_the_result(project):
    add_work(project)
    project.flow("""
    inputs: {who: {type: string, default: Ada}}
    steps: {a: {uses: demo/work@1.0.0, with: {name: "${{ inputs.who }}"}, approve: "Refund?"}}
    outputs: {name: "${{ steps.a.outputs.name }}"}
    """)
    with skillpin.Project() as opened:
        (tool,) = opened.tools("main")
        paused = call(tool)
        run_id = re.search(RUN_ID, paused)[0]
        assert paused.startswith("error[paused]")
        assert "It waits for a person to answer: Refund?" in paused
        assert call(*opened.tools("main"), who="Ada").endswith(paused)
        assert run_id not in call(tool, who="Grace")
        asyncio.run(opened.answer(run_id, True))
        assert f'run {run_id}.\nIt has succeeded: {{"name": "Ada"}}' in call(tool)
        assert (len(opened.runs()), project.lines()) == (2, ["Ada"])
        assert run_id not in call(tool)  # It has been told, so this call is meant.


def test_calling_again_after_a_frameworks_timeout_does_not_repeat_the_write(project):
    add_work(project)

    async def give_up(tool):
        task = asyncio.create_task(tool(name="once", gate="never"))
        await asyncio.to_thread(wait_for, project.lines)
        task.cancel()
        await asyncio.wait([task])
        return await tool(name="once", gate="never")

    with skillpin.Project() as opened:
        words = asyncio.run(give_up(*opened.tools()))
    assert words.startswith("Nothing new was started")
    assert "error[interrupted]" in words
    assert project.lines() == ["once"]


def test_a_tool_follows_reloads_and_says_when_its_signature_is_out_of_date(project):
    project.skill("say", "outputs: {text: string}", "def main(): return 'old'")
    with skillpin.Project(watch=True) as opened:
        (tool,) = opened.tools()
        assert call(tool) == {"text": "old"}
        project.write("skill_packs/demo/say/code.py", "def main(name=''): return 'new'")
        wait_for(lambda: call(tool) == {"text": "new"})
        project.skill(
            "say", "inputs: {name: string}\noutputs: {text: string}", "def main(name): return name", version="2.0.0"
        )
        wait_for(lambda: "inputs have changed" in call(tool))
        assert call(*opened.tools(), name="Ada") == {"text": "Ada"}
        (project.root / "skill_packs/demo/say/skill.yaml").unlink()
        wait_for(lambda: "error[unknown-tool]" in call(tool, name="Ada"))


def test_an_agent_passes_a_file_from_one_tool_to_the_next_and_can_name_no_path(project):
    project.skill("draw", "outputs: {image: file}", "def main(): return {'image': b'GIF89a'}")
    project.skill(
        "size", "inputs: {image: file}\noutputs: {size: integer}", "def main(image): return len(image.read_bytes())"
    )
    project.write("private.txt", "no")
    with skillpin.Project() as opened:
        draw, size = opened.tools()
        image = json.loads(json.dumps(call(draw)))["image"]
        assert skillpin.compile_schema(model_of(size).model_json_schema()).is_valid({"image": image})
        assert call(size, image=image) == {"size": 6}
        assert call(size, image="private.txt").endswith("Nothing ran.")
        assert call(size, image={**image, "$file": "0" * 64}).endswith("Nothing ran.")
