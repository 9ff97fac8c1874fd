"""The checks that a call passes before anything runs: its name, whether it is allowed, its version and its arguments.

This is also where its resource is worked out, which the order of the turn depends on.
"""

import contextlib

from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._order import CallToOrder
from callwarden.runtime._services import INTERNAL, Services
from callwarden.runtime._turn import ENDING_UNSTATED, ActiveCall
from callwarden.runtime.writes._identity import parsed_arguments
from callwarden.runtime.writes._results import OUTDATED
from callwarden.runtime.writes._stored_call import exact_arguments
from callwarden.tools._errors import ToolError, refusal

_NOT_ALLOWED = refusal("TOOL_NOT_ALLOWED", "This tool may not be called now.")
_NO_SUCH_TOOL = refusal("UNKNOWN_TOOL", "No tool has this name. Use one of the tools that you were given.")


def check(services: Services, call: ActiveCall) -> ToolError | None:
    """Gives the reason why the call may not run. If there is none, its validated arguments are set."""
    turn = call.turn
    tool = call.tool
    own = call.operation
    refused = turn.refused.get(call.position)
    # A call gets an operation only from a whole reply. A stored copy of that reply may no longer say how it ended.
    if refused is not None and not (refused is ENDING_UNSTATED and own is not None):
        return refused
    if tool is None:
        return _NO_SUCH_TOOL
    if turn.allowed is not None and tool.name not in turn.allowed:
        return _NOT_ALLOWED
    if own is not None:
        call.args = exact_arguments(tool, own)  # What runs is what was approved, even if a default has changed.
    if own is not None and own.state not in UNSTARTED:
        return None  # A write that has started is answered from the ledger, whatever a deploy has changed.
    if turn.versions is not None and turn.versions.get(tool.name, tool.version) != tool.version:
        return OUTDATED
    try:
        if call.args is None:
            call.args = tool._validate(call.proposed.arguments)
    except ToolError as error:
        return error
    except Exception as error:
        services.reporter.crashed(f"A validator of {tool.name}", error)
        return INTERNAL
    return None


async def find_resource(services: Services, call: ActiveCall) -> None:
    """Set the call's resource or, if its callback fails, the call's refusal."""
    tool = call.tool
    own = call.operation
    if tool is None or tool._resource is None:
        return
    if own is not None and (own.state not in UNSTARTED or own.declarations == services.declarations):
        call.resource = own.resource
    elif call.args is not None and call.refusal is None and tool._scopes <= call.turn.caller.scopes:
        try:
            call.resource = await services.resource_of(tool, call.context(), call.args)
        except ToolError as error:
            call.refusal = error


def call_to_order(call: ActiveCall) -> CallToOrder:
    """What the order of the turn needs to know about this call. Its resource must have been looked for."""
    tool = call.tool
    if tool is None:
        return CallToOrder("", call.is_write, None, ())
    will_be_refused = call.refusal is not None or not tool._scopes <= call.turn.caller.scopes
    if call.resource is None and tool._resource is not None and will_be_refused:
        # The writes behind it on the same record must not run without it.
        meant = _resource_meant_by(call)
        return CallToOrder(tool.name, call.is_write, meant, tool._after, resource_is_unclear=meant is None)
    return CallToOrder(tool.name, call.is_write, call.resource, tool._after)


def _resource_meant_by(refused: ActiveCall) -> str | None:
    """The resource that a template reads from the unchecked arguments. A callback is never given those."""
    tool = refused.tool
    if tool is None or tool._resource is None or callable(tool._options.get("resource")):
        return None
    with contextlib.suppress(Exception):
        resource: str = tool._resource(refused.context(), parsed_arguments(refused.proposed.arguments))
        return None if "null" in resource else resource  # A missing argument is spelled that way.
    return None
