"""The frameworks still have the private names that the adapters rely on. If one of these fails, its name has gone."""

import dataclasses
import inspect

import agents
import pydantic_ai
from agents.tool_context import ToolContext
from langchain_core.tools import BaseTool

from callwarden.integrations._private_names import agents_sdk_decisions, agents_sdk_run, agents_sdk_run_is_nested
from callwarden.testing import ScriptedModel


def test_the_agents_sdk_shares_approvals_among_the_contexts_of_a_run():
    run, other_run = agents.RunContextWrapper(None), agents.RunContextWrapper(None)
    assert hasattr(run, "_approvals"), "RunContextWrapper._approvals has gone; mend integrations/_private_names.py."
    call = ToolContext.from_agent_context(run, "call_1", tool_name="refund", tool_arguments="{}")
    assert agents_sdk_decisions(call) is agents_sdk_decisions(run) is not agents_sdk_decisions(other_run)
    assert len(agents_sdk_decisions(run)) == 0


async def test_the_agents_sdk_has_an_object_for_each_run_and_says_which_are_nested():
    runs = []

    def instructions(ctx, agent):
        runs.append((agents_sdk_run(), agents_sdk_run_is_nested()))
        return "Help."

    with ScriptedModel([("inner", {"input": "Hi."})], "Hello.", "End.") as model:
        inner = agents.Agent("inner", instructions=instructions, model=agents.OpenAIResponsesModel("m", model.client()))
        outer = inner.clone(name="outer", tools=[inner.as_tool("inner", "Helps.")])
        await agents.Runner.run(outer, "Go.", run_config=agents.RunConfig(tracing_disabled=True))
    [(first, _), (nested, _), (last, _)] = runs
    assert first is last and None is not nested is not first and agents_sdk_run() is None
    assert [is_nested for _, is_nested in runs] == [False, True, False]


def test_pydantic_ai_tells_a_tool_who_approved_its_call():
    names = [field.name for field in dataclasses.fields(pydantic_ai.RunContext)]
    assert "_answered_by" in names, "RunContext._answered_by has gone; mend integrations/_private_names.py."


def test_langchain_has_the_method_that_our_tool_overrides():
    advice = "BaseTool._to_args_and_kwargs has changed; mend _Tool in integrations/langchain/__init__.py."
    assert hasattr(BaseTool, "_to_args_and_kwargs"), advice
    assert list(inspect.signature(BaseTool._to_args_and_kwargs).parameters)[1:] == ["tool_input", "tool_call_id"], (
        advice
    )
