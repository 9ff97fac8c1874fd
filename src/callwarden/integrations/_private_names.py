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
    """The approvals and rejections of a run. All contexts of that run share this object, and no other run does."""
    return ctx._approvals


def pydantic_ai_approver(ctx: RunContext[Any]) -> str | None:
    """Who approved the current call, as the application gave it in `DeferredToolResults.answered_by`."""
    return ctx._answered_by
