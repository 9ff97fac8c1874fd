"""Checking the arguments that an approver wants to change, before the approval is recorded.

An edit may change what a write does, but not which write it is: its key and its resource must stay the same, or it
would slip past the operations that guard them. The edited call still meets `authorize`, the tool's rule and its limits
when its turn is executed again.
"""

from collections.abc import Mapping
from typing import Any

from callwarden.ledger._record import Edit, OperationRecord
from callwarden.runtime._services import Services
from callwarden.runtime.writes._rules import preview_of
from callwarden.runtime.writes._stored_call import context_of, exact_arguments, sent_with
from callwarden.tools._errors import ToolError
from callwarden.tools._tool import Tool


async def checked_edit(services: Services, record: OperationRecord, changes: Mapping[str, Any], deps: Any) -> Edit:
    """The operation's arguments with these changes. Raises `ValueError` if they are not allowed or not valid."""
    tool = services.registry.get(record.tool)
    if tool is None:
        raise ValueError(f"This runtime has no tool {record.tool}, so it cannot check changed arguments.")
    for name in changes:
        if name not in tool._editable:
            allowed = f"only {', '.join(tool._editable)} can be" if tool._editable else "the tool declares no editable="
            raise ValueError(f"The argument {name!r} of {tool.name} cannot be changed: {allowed}.")
    before = exact_arguments(tool, record)
    if before is None or tool.version != record.version:
        raise ValueError(f"Tool {tool.name} has changed since operation {record.id} was proposed.")

    ctx = context_of(record, deps)
    try:
        sent = sent_with(record, changes)
        after = tool._validate(sent)
        if await services.key_of(tool, ctx, after) != await services.key_of(tool, ctx, before):
            raise ValueError("The changed arguments give the write another key; deny it instead.")
        if await services.resource_of(tool, ctx, after) != await services.resource_of(tool, ctx, before):
            raise ValueError("The changed arguments give the write another resource; deny it instead.")
    except ToolError as error:
        raise ValueError(f"The changed arguments cannot be used: {error.message}") from None
    return Edit(
        arguments=tool._plain(after),
        sent=sent,
        fingerprint=tool._fingerprint(after),
        preview=await preview_of(services, tool, ctx, after),
        changed=_changed(tool, before, after),
    )


def _changed(tool: Tool, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The new values, as JSON. They are compared after validation, so 19.90 is no change from 19.9."""

    def digest_of(args: Mapping[str, Any], name: str) -> str:
        return tool._fingerprint({name: args.get(name)})

    names = [name for name in {**before, **after} if digest_of(before, name) != digest_of(after, name)]
    return tool._plain({name: after.get(name) for name in names})
