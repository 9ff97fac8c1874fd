"""The private attributes of frameworks that the adapters have to read, because no public one says the same.

A framework may rename them in any release. `tests/integrations/test_private_names.py` then fails and names the one
that went. It also covers the one private method that an adapter overrides, `_to_args_and_kwargs` in LangChain.
"""

# ruff: noqa: SLF001

from __future__ import annotations

from collections.abc import Sized
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents import RunContextWrapper
    from pydantic_ai import RunContext


def agents_sdk_decisions(ctx: RunContextWrapper[Any]) -> Sized:
    """The approvals and rejections of a run."""
    return ctx._approvals


def agents_sdk_run() -> object | None:
    """An object that the SDK makes anew for each run or resume, also of an agent used as a tool. None outside them."""
    from agents.run_internal import guardrails

    return guardrails._input_guardrail_tool_gate.get()


def agents_sdk_run_is_nested() -> bool:
    """Whether the current run is that of an agent which another one uses as a tool."""
    return getattr(agents_sdk_run(), "parent", None) is not None


def pydantic_ai_approver(ctx: RunContext[Any]) -> str | None:
    """Who approved the current call, as the application gave it in `DeferredToolResults.answered_by`."""
    return ctx._answered_by
