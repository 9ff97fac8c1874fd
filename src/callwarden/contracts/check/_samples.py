"""Reads the samples: what only a tool's owner knows, and the contract checks cannot work out from the schema.

A file of samples looks like this:

    caller: {tenant: acme, user: camille}
    tools:
      create_refund:
        arguments: {order_id: ORD-1042, cents: 900}
        foreign: {order_id: ORD-2001}
        declined: {order_id: ORD-1044}
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from callwarden._internals import ToolView
from callwarden.harness._documents import read_documents
from callwarden.harness._errors import UnusableInput, describe_error, quoted, within
from callwarden.harness._values import read_arguments, read_caller, read_list, read_mapping, read_tool
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

Arguments: TypeAlias = dict[str, Any]
SamplesSource: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | None
"""The samples themselves, the path of a file that holds them, or None for no samples."""

_TOP_KEYS = ("caller", "tools")


@dataclass(frozen=True, kw_only=True)
class Samples:
    """The samples of one tool. Each set of arguments is whole and valid."""

    caller: Caller | None = None
    arguments: list[Arguments] = field(default_factory=list)
    """Calls that succeed."""
    foreign: list[Arguments] = field(default_factory=list)
    """Calls that name another tenant's or user's record, and so must be refused."""
    declined: list[Arguments] = field(default_factory=list)
    """Calls that the service itself turns down."""


def read_samples(source: SamplesSource, registry: Registry) -> dict[str, Samples]:
    """The samples of every tool, by its name. A tool that is not mentioned gets none. Raises `UnusableInput`."""
    if not isinstance(source, str | os.PathLike):
        return _read_document({} if source is None else source, registry)
    with within(os.fspath(source)):
        documents = read_documents(Path(source))
        if len(documents) > 1:
            raise UnusableInput("holds several documents; put all the samples in one")
        return _read_document(documents[0], registry)


def _read_document(document: Any, registry: Registry) -> dict[str, Samples]:
    fields = read_mapping(document, _TOP_KEYS)
    caller = _read_caller_in(fields, default=None)
    samples = {tool.name: Samples(caller=caller) for tool in registry}
    with within("tools"):
        for name, value in read_mapping(fields.get("tools", {})).items():
            tool = read_tool(name, registry)
            with within(tool.name):
                samples[tool.name] = _read_tool_samples(tool, value, caller)
    return samples


def _read_caller_in(fields: Mapping[str, Any], *, default: Caller | None) -> Caller | None:
    with within("caller"):
        return read_caller(fields["caller"]) if "caller" in fields else default


def _read_tool_samples(tool: Tool, value: Any, default_caller: Caller | None) -> Samples:
    fields = read_mapping(value, ("caller", "arguments", "foreign", "declined"))
    written = fields.get("arguments")
    if not written and written != {}:  # An empty mapping is the one call of a tool that needs no argument.
        raise UnusableInput("arguments is missing; give those of a call that succeeds")
    with within("arguments"):
        arguments = [_validated(tool, read_arguments(one, tool)) for one in read_list(written)]

    def read_variations(key: str) -> list[Arguments]:
        """`foreign` and `declined` give only what differs from the first call that succeeds."""
        base = arguments[0]
        with within(key):
            calls = [_validated(tool, base | read_arguments(one, tool)) for one in read_list(fields.get(key, []))]
            if base in calls:
                raise UnusableInput("changes nothing in the first of the arguments")
            return calls

    return Samples(
        caller=_read_caller_in(fields, default=default_caller),
        arguments=arguments,
        foreign=read_variations("foreign"),
        declined=read_variations("declined"),
    )


def _validated(tool: Tool, arguments: Arguments) -> Arguments:
    try:
        ToolView(tool).validate(arguments)
    except Exception as error:
        problem = error.message if isinstance(error, ToolError) else describe_error(error)
        raise UnusableInput(f"{quoted(arguments)} is not valid: {problem}") from None
    return arguments
