"""The tool definitions that an agent sends to its model.

They are a large part of every request and seldom change, so each selection of tools is encoded once and cached.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from callwarden.tools._errors import DefinitionError
from callwarden.tools._tool import Tool
from callwarden.wire._json import encode
from callwarden.wire._translator import Translator


class ToolSelection(NamedTuple):
    """The tools that one request offers."""

    encoded: bytes | None
    """The request's `tools` as JSON, or None if there are none."""
    versions: dict[str, int]
    """The version of each, by name."""
    all_strict: bool


class Catalogue:
    """All the tools that an agent can offer: the runtime's and, with tool search, the tool that searches them."""

    def __init__(
        self, tools: Sequence[Tool[..., Any]], translator: Translator, search_tool: Tool[..., Any] | None
    ) -> None:
        self._tools = tools if search_tool is None else (search_tool, *tools)
        self._translator = translator
        self.names = frozenset(tool.name for tool in tools)
        """The names of the runtime's tools."""
        self.select = lru_cache(maxsize=64)(self._select)

    def _select(self, names: frozenset[str]) -> ToolSelection:
        """The tools with these names. A stored run may name a tool that has been removed since; it is left out."""
        translator = self._translator
        tools = [tool for tool in self._tools if tool.name in names]
        if translator.max_tools is not None and len(tools) > translator.max_tools:
            raise DefinitionError(
                f"{translator.title} takes at most {translator.max_tools} tools, and this run offers {len(tools)}; "
                'name fewer with allowed=, give the Agent tool_search=True, or use api="responses".'
            )
        encoded = encode(translator.tool_definitions(tools)) if tools else None
        return ToolSelection(encoded, {tool.name: tool.version for tool in tools}, all(tool._strict for tool in tools))
