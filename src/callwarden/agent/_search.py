"""Tool search: lets an agent have many tools, while the model is shown only a few at a time.

The model gets a tool named `search_tools`, and the tools that the conversation has most recently pointed to: those
that match a user's message, that a search found, or that were called. This choice depends on the history alone. So a
resumed run, or the next run of the conversation, is shown the same tools without anything more being stored.

Tool search narrows what the model sees. It never narrows what the model may call.
"""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from callwarden.agent._ranking import MAX_TEXT_LENGTH, ToolIndex
from callwarden.agent._state import RunState
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._turn import Turn
from callwarden.tools._calls import Call
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Read
from callwarden.tools._errors import DefinitionError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool
from callwarden.wire._json import as_text
from callwarden.wire._translator import Translator
from callwarden.wire._types import Item

SEARCH_TOOL_NAME = "search_tools"
MAX_TOOLS_SHOWN = 20
MATCHES_PER_SEARCH = 6  # The matches of three searches in one turn can then all be shown.
MATCHES_PER_MESSAGE = 10
_MAX_DESCRIPTION_LENGTH = 200  # A search's result is brief, as the full definitions come with the next request.

_DEFINITION = {
    "name": SEARCH_TOOL_NAME,
    "description": "Find more tools: only some of them are shown to you. Search before you say that something cannot "
    "be done. The tools found can be called on your next turn, and may take the place of others.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few words for one action, or a tool's name."}},
        "required": ["query"],
    },
}


class ToolSearch:
    """Tool search over one runtime. Throughout, `allowed` holds the names of a run's tools, or is None for all."""

    def __init__(self, runtime: Runtime) -> None:
        if runtime._registry.get(SEARCH_TOOL_NAME) is not None:
            raise DefinitionError(f"Tool {SEARCH_TOOL_NAME}: tool_search needs this name; rename the tool with name=.")
        self._runtime = runtime
        self.tool = Tool.from_schema(_DEFINITION, partial(self._handle_search, None), Read())
        # Each turn goes through the history again, so the same queries come back many times.
        self._cached_matches = lru_cache(maxsize=1024)(lambda *arguments: self._index.best_matches(*arguments))
        self._cached_runtime = lru_cache(maxsize=16)(self._runtime_with_search_tool)

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex(self._runtime.tools)

    def _matches(self, query: str, count: int, allowed: frozenset[str] | None) -> tuple[str, ...]:
        return self._cached_matches(query[:MAX_TEXT_LENGTH], count, allowed)

    def applies(self, state: RunState) -> bool:
        """Whether the run has too many tools to show them all."""
        tools = self._runtime._registry if state.allowed is None else state.allowed
        return len(tools) > MAX_TOOLS_SHOWN

    def tools_to_offer(self, state: RunState) -> frozenset[str]:
        """The search tool, the tool that `tool_choice` names, and then those that the history points to last."""
        names = {SEARCH_TOOL_NAME}
        if state.forced_tool is not None:
            names.add(state.forced_tool)
        transcript = state.transcript
        parts = [transcript.parts[index] for index in transcript.kept(transcript.window)]
        sent = [(item, part.translator) for part in parts for item in part.items]
        for item, translator in reversed(sent):
            for name in self._tools_pointed_to(item, translator, state):
                names.add(name)
                if len(names) == MAX_TOOLS_SHOWN:
                    return frozenset(names)
        return frozenset(names)

    def _tools_pointed_to(self, item: Item, translator: Translator, state: RunState) -> Iterator[str]:
        """The names of the tools that one item of the history matches, searches for or calls."""
        for message in translator.messages_in([item]):
            if message.from_user:
                yield from self._matches(message.text, MATCHES_PER_MESSAGE, state.allowed)
        for call in translator.calls_in([item]):
            if call.name == SEARCH_TOOL_NAME:
                yield from self._matches(_query_of(call), MATCHES_PER_SEARCH, state.allowed)
                continue
            tool = self._runtime._registry.get(call.name)
            if tool is not None and (state.allowed is None or tool.name in state.allowed):
                yield tool.name

    def runtime_for(self, turn: Turn, state: RunState) -> Runtime:
        """The runtime that should execute this turn: the agent's own, plus the search tool if the turn calls it.

        A search is then validated and reported like any other call, and the calls beside it keep their positions.
        """
        if self.applies(state) and any(call.name == SEARCH_TOOL_NAME for call in turn.calls):
            return self._cached_runtime(state.allowed)
        return self._runtime

    def _runtime_with_search_tool(self, allowed: frozenset[str] | None) -> Runtime:
        services = self._runtime._services
        search_tool = self.tool._replace(handler=partial(self._handle_search, allowed))
        extended = copy.copy(self._runtime)
        extended._services = replace(
            services,
            registry=Registry([*services.registry, search_tool]),
            authorize=services.authorize and partial(_authorize, services.authorize),
        )
        return extended

    async def _handle_search(self, allowed: frozenset[str] | None, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        names = self._matches(args["query"], MATCHES_PER_SEARCH, allowed)
        tools = map(self._runtime._registry.get, names)
        found = [
            {"name": tool._wire_name, "description": tool.description[:_MAX_DESCRIPTION_LENGTH]}
            for tool in tools
            if tool
        ]
        if not found:
            return {"tools": [], "note": "Nothing matches. Try other words."}
        return {"tools": found}


def _authorize(policy: Callback, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
    """Allow every search, and leave other calls to the application's policy, which does not know the search tool.

    A search reveals only definitions that the model would have been sent anyway without tool search.
    """
    return ctx.tool == SEARCH_TOOL_NAME or policy(ctx, args)


def _query_of(call: Call) -> str:
    """The query of a search in the history, or an empty one if the model's arguments were invalid."""
    try:
        return as_text(json.loads(as_text(call.arguments))["query"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
