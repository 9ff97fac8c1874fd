"""The frameworks still have the private names that the adapters rely on. If one of these fails, its name has gone."""

import dataclasses
import inspect

import agents
import pydantic_ai
from agents.tool_context import ToolContext
from langchain_core.tools import BaseTool

from callwarden.integrations._private_names import agents_sdk_decisions


def test_the_agents_sdk_shares_approvals_among_the_contexts_of_a_run():
    run, other_run = agents.RunContextWrapper(None), agents.RunContextWrapper(None)
    assert hasattr(run, "_approvals"), "RunContextWrapper._approvals has gone; mend integrations/_private_names.py."
    call = ToolContext.from_agent_context(run, "call_1", tool_name="refund", tool_arguments="{}")
    assert agents_sdk_decisions(call) is agents_sdk_decisions(run) is not agents_sdk_decisions(other_run)
    assert len(agents_sdk_decisions(run)) == 0


def test_pydantic_ai_tells_a_tool_who_approved_its_call():
    names = [field.name for field in dataclasses.fields(pydantic_ai.RunContext)]
    assert "_answered_by" in names, "RunContext._answered_by has gone; mend integrations/_private_names.py."


def test_langchain_has_the_method_that_our_tool_overrides():
    advice = "BaseTool._to_args_and_kwargs has changed; mend _Tool in integrations/langchain/__init__.py."
    assert hasattr(BaseTool, "_to_args_and_kwargs"), advice
    assert list(inspect.signature(BaseTool._to_args_and_kwargs).parameters)[1:] == ["tool_input", "tool_call_id"], (
        advice
    )
