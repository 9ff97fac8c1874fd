"""The fixed set of tools that a runtime can call.

A name that a model sends is only ever looked up here, exactly as it is written. So a model can reach nothing but the
tools that the developer listed.
"""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType

from callwarden.tools._effects import Write
from callwarden.tools._errors import DefinitionError
from callwarden.tools._limits import Limit
from callwarden.tools._tool import Tool


class Registry:
    """The tools of one runtime, in the order given. Raises `DefinitionError` if they do not fit together."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        if not isinstance(tools, Iterable) or isinstance(tools, str | Mapping):
            raise DefinitionError(f"tools is {tools!r}; give a list of tools.")
        self._tools = tuple(tools)
        self._by_name: dict[str, Tool] = {}
        """Each tool under its declared name, and also under the name that the model is sent if that differs."""
        for tool in self._tools:
            self._add(tool)
        self._check_after_options()
        self._check_limits()
        self.versions: Mapping[str, int] = MappingProxyType({tool.name: tool.version for tool in self._tools})
        """The version of each tool, by its declared name."""
        self.has_writes = any(isinstance(tool.effect, Write) for tool in self._tools)

    def _add(self, tool: Tool) -> None:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", f"A {type(tool).__name__}")
            raise DefinitionError(f"{name} is not a tool; declare it with @tool(...) or Tool.from_schema(...).")
        if tool._unbound:
            raise DefinitionError(f"Tool {tool.name}: it is a method; take it from an object, not from the class.")
        for name in dict.fromkeys((tool.name, tool._wire_name)):
            if name in self._by_name:
                raise DefinitionError(f"Tool {tool.name}: another tool is already named {name}; rename one with name=.")
            self._by_name[name] = tool

    def _check_after_options(self) -> None:
        """Each name in a tool's `after` must be a tool here, and no tool may end up waiting for itself."""
        predecessors = {tool.name: tool._after for tool in self._tools}
        for name, others in predecessors.items():
            for other in others:
                if other not in predecessors:
                    raise DefinitionError(f"Tool {name}: after names {other!r}, which is not here; add it or drop it.")
        try:
            TopologicalSorter(predecessors).prepare()
        except CycleError as error:
            cycle = error.args[1]
            raise DefinitionError(f"Tool {cycle[0]}: after makes a cycle ({', '.join(cycle)}); break it.") from None

    def _check_limits(self) -> None:
        """A name stands for one total, so all the tools that use it must mean the same by it."""
        by_name: dict[str, Limit] = {}
        for tool in self._tools:
            for limit in tool._limits:
                if by_name.setdefault(limit.name, limit) != limit:
                    raise DefinitionError(
                        f"Tool {tool.name}: two different limits are named {limit.name!r}; share one, or rename one."
                    )

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def get(self, name: str) -> Tool | None:
        """The tool with exactly this wire name or declared name."""
        return self._by_name.get(name)

    def names(self, tools: Iterable[Tool | str]) -> frozenset[str]:
        """The declared names of some of the tools, each given as itself or by name. Raises TypeError or ValueError."""
        if isinstance(tools, str | Tool):
            raise TypeError(f"Give a list of tools or names: [{tools!r}].")
        given = [tool.name if isinstance(tool, Tool) else tool for tool in tools]
        for name in given:
            if name not in self._by_name:
                raise ValueError(f"No tool is named {name!r}; there are: {', '.join(self.versions) or 'none'}.")
        return frozenset(self._by_name[name].name for name in given)
