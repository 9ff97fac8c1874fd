"""Tool search: a large runtime shown to the model a few tools at a time.

What is shown follows from the history alone, so a resumed run, and the next run of a conversation, see the same
tools with nothing more stored. It narrows what the model sees, never what it may call.
"""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from callwarden.agent._ranking import READ, Index
from callwarden.agent._state import State
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._turn import Turn
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Read
from callwarden.tools._errors import DefinitionError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool
from callwarden.wire._reply import Item, functions_of, is_message, string, text_of

NAME = "search_tools"
SHOWN = 20
PER_SEARCH = 6  # so that three searches in one turn all fit
PER_MESSAGE = 10

_DEFINITION = {
    "name": NAME,
    "description": "Find more tools: only some of them are shown to you. Search before you say that something cannot "
    "be done. The tools found can be called on your next turn, and may take the place of others.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few words for one action, or a tool's name."}},
        "required": ["query"],
    },
}


class ToolSearch:
    def __init__(self, runtime: Runtime) -> None:
        if runtime._registry.get(NAME) is not None:
            raise DefinitionError(f"Tool {NAME}: tool_search needs this name; rename the tool with name=.")
        self._runtime = runtime
        self.tool = Tool.from_schema(_DEFINITION, partial(self._answer, None), Read())
        self._best = lru_cache(maxsize=1024)(lambda *question: self._index.best(*question))
        self._extended = lru_cache(maxsize=16)(self._with_search)

    @cached_property
    def _index(self) -> Index:
        return Index(self._runtime.tools)

    def applies(self, state: State) -> bool:
        return len(self._runtime._registry if state.allowed is None else state.allowed) > SHOWN

    def offered(self, state: State) -> frozenset[str]:
        """This tool, a forced one, and those that were last called, found, or matched by a user's message."""
        names = {NAME, state.choice["tool"]} if isinstance(state.choice, dict) else {NAME}
        for item in reversed(state.history):
            for name in self._wanted(item, state):
                names.add(name)
                if len(names) == SHOWN:
                    return frozenset(names)
        return frozenset(names)

    def _wanted(self, item: Item, state: State) -> Iterator[str]:
        if is_message(item) and item.get("role") == "user":
            yield from self._best(text_of(item)[0][:READ], PER_MESSAGE, state.allowed)
        for _, function in functions_of(state.api, [item]):
            if function["name"] == NAME:
                yield from self._best(_query(function)[:READ], PER_SEARCH, state.allowed)
            elif (tool := self._runtime._registry.get(function["name"])) is not None:
                yield from [tool.name] if state.allowed is None or tool.name in state.allowed else []

    def runtime_for(self, turn: Turn, state: State) -> Runtime:
        """A search goes down the same pipeline as the calls beside it, which keep their places in the turn."""
        searches = self.applies(state) and any(call.name == NAME for call in turn.calls)
        return self._extended(state.allowed) if searches else self._runtime

    def _with_search(self, allowed: frozenset[str] | None) -> Runtime:
        """The runtime and this tool, which shows no more than the request would have held without it."""
        services, extended = self._runtime._services, copy.copy(self._runtime)
        searching = self.tool._replace(handler=partial(self._answer, allowed))
        extended._services = replace(
            services,
            registry=Registry([*services.registry, searching]),
            authorize=services.authorize and partial(_authorize, services.authorize),
        )
        return extended

    async def _answer(self, allowed: frozenset[str] | None, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        found = map(self._runtime._registry.get, self._best(args["query"][:READ], PER_SEARCH, allowed))
        tools = [{"name": tool._wire_name, "description": tool.description[:200]} for tool in found if tool]
        return {"tools": tools} if tools else {"tools": [], "note": "Nothing matches. Try other words."}


def _authorize(policy: Callback, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
    return ctx.tool == NAME or policy(ctx, args)


def _query(function: Item) -> str:
    try:
        return string(json.loads(function["arguments"])["query"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
