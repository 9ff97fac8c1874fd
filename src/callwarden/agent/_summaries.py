"""Calls the application's `summarize` hook, which describes the turns that requests leave out."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from callwarden.wire._types import Item

Summarize: TypeAlias = Callable[[list[Item], str | None], str | Awaitable[str]]


async def call_summarize(summarize: Summarize, items: list[Item], previous: str | None) -> str:
    """The new summary. Raises what the hook raises, or TypeError if it does not return text."""
    items = copy.deepcopy(items)  # The hook must not be able to change the history.
    # A hook usually asks a model. If it is not async, it would block the event loop for that long.
    summary = await asyncio.to_thread(summarize, items, previous)
    if inspect.isawaitable(summary):
        summary = await summary
    if not isinstance(summary, str):
        raise TypeError(f"summarize returned a {type(summary).__name__}; return text.")
    return summary
