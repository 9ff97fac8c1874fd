"""What only a tool's owner knows: arguments that work, ids of someone else, and a request that is declined."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from callwarden.harness._documents import read_documents
from callwarden.harness._input import Unusable, mapping, read_arguments, read_caller, read_tool, several, shown, within
from callwarden.harness._sandbox import described
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

Arguments: TypeAlias = dict[str, Any]
Source: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class Samples:
    """For one tool. All arguments are whole and valid."""

    caller: Caller | None = None
    arguments: list[Arguments] = field(default_factory=list)
    foreign: list[Arguments] = field(default_factory=list)
    declined: list[Arguments] = field(default_factory=list)


def read_samples(written: Source, tools: Registry) -> dict[str, Samples]:
    """The samples of every tool, by its name. Raises `Unusable`."""
    if isinstance(written, str | os.PathLike):
        with within(os.fspath(written)):
            first, *more = read_documents(Path(written))
            if more:
                raise Unusable("holds several documents; put all the samples in one")
            return read_samples(mapping(first, ("caller", "tools")), tools)
    fields = mapping({} if written is None else written, ("caller", "tools"))
    with within("caller"):
        caller = read_caller(fields["caller"]) if "caller" in fields else None
    samples = {tool.name: Samples(caller=caller) for tool in tools}
    with within("tools"):
        for name, value in mapping(fields.get("tools", {})).items():
            tool = read_tool(name, tools)
            with within(tool.name):
                samples[tool.name] = _of_tool(tool, value, caller)
    return samples


def _of_tool(tool: Tool, value: Any, caller: Caller | None) -> Samples:
    fields = mapping(value, ("caller", "arguments", "foreign", "declined"))
    if not fields.get("arguments") and fields.get("arguments") != {}:
        raise Unusable("arguments is missing; give those of a call that succeeds")

    def read(key: str, base: Arguments) -> list[Arguments]:
        with within(key):
            calls = [_whole(tool, base | read_arguments(one, tool)) for one in several(fields.get(key, []))]
            if key != "arguments" and base in calls:
                raise Unusable("changes nothing in the first of the arguments")
            return calls

    arguments = read("arguments", {})
    with within("caller"):
        caller = read_caller(fields["caller"]) if "caller" in fields else caller
    first = arguments[0]
    return Samples(caller=caller, arguments=arguments, foreign=read("foreign", first), declined=read("declined", first))


def _whole(tool: Tool, arguments: Arguments) -> Arguments:
    try:
        tool._validate(arguments)
    except Exception as error:
        problem = error.message if isinstance(error, ToolError) else described(error)
        raise Unusable(f"{shown(arguments)} is not valid: {problem}") from None
    return arguments
