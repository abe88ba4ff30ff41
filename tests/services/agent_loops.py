"""Gives a project's tools to an agent of each framework, whose model makes the calls in `sys.argv[1]`.

It prints, for each framework, the tools as its model is shown them, and the results as its model reads them.
"""

import asyncio
import json
import sys

import skillpin

CALLS = json.loads(sys.argv[1])


async def with_pydantic_ai(tools):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    shown, read = {}, []

    def model(messages, info):
        shown.update({each.name: [each.description, each.parameters_json_schema] for each in info.function_tools})
        if len(messages) > 1:
            read.append(messages[-1].parts[0].model_response_str())
        return ModelResponse([ToolCallPart(*CALLS[len(read)]) if CALLS[len(read) :] else TextPart("Done.")])

    await Agent(FunctionModel(model), tools=tools).run("Go.")
    return shown, read


async def with_langchain(tools):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_function

    shown = {}

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            for each in map(convert_to_openai_function, tools):
                shown[each["name"]] = [each["description"], each["parameters"]]
            return self

        def _generate(self, messages, *_, **options):
            turn = sum(each.type == "ai" for each in messages)
            calls = [{"name": name, "args": arguments, "id": str(turn)} for name, arguments in CALLS[turn : turn + 1]]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    state = await create_agent(Scripted(), tools).ainvoke({"messages": "Go."})
    return shown, [each.text for each in state["messages"] if each.type == "tool"]


async def with_agents_sdk(tools):
    from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    shown, read = {}, []

    class Scripted(Model):
        stream_response = None

        async def get_response(self, system_instructions, input, model_settings, tools, *_, **options):
            shown.update({each.name: [each.description, each.params_json_schema] for each in tools})
            read[:] = [each["output"] for each in input if each.get("type") == "function_call_output"]
            text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
            item = ResponseOutputMessage(id="end", type="message", role="assistant", status="completed", content=[text])
            for name, arguments in CALLS[len(read) : len(read) + 1]:
                item = ResponseFunctionToolCall(
                    type="function_call", call_id=str(len(read)), name=name, arguments=json.dumps(arguments)
                )
            return ModelResponse([item], Usage(), None)

    await Runner.run(Agent("agent", model=Scripted(), tools=[function_tool(each) for each in tools]), "Go.")
    return shown, read


async def main():
    async with skillpin.Project() as project:
        loops = {"pydantic-ai": with_pydantic_ai, "langchain": with_langchain, "agents-sdk": with_agents_sdk}
        print(json.dumps({name: await loop(project.tools()) for name, loop in loops.items()}))


asyncio.run(main())
