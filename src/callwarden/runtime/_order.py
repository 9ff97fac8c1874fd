"""Decides which calls of a turn wait for which. Pure.

Reads overlap. A write waits for the calls before it, and later calls wait for it, unless both declare resources and
these differ. A write also needs some of those calls to have succeeded: the writes on its resource, and the calls of the
tools that it is declared to come `after`. For example, if the cancellation of an order fails, its refund does not run.
"""

from collections.abc import Sequence
from typing import NamedTuple


class CallToOrder(NamedTuple):
    """All that the order depends on, for one call."""

    tool: str
    is_write: bool
    resource: str | None
    after: tuple[str, ...]
    """The names of the tools whose calls go first."""
    resource_is_unclear: bool = False
    """Its tool declares a resource, but its arguments do not say which, so it may be any."""


class PlannedCall(NamedTuple):
    """One call in the order of execution. Calls are named by their position in the model's reply."""

    position: int
    waits_for: list[int]
    """The calls that must be over before it starts."""
    needs: list[int]
    """Those of them that must also have succeeded."""


def plan(calls: Sequence[CallToOrder]) -> list[PlannedCall]:
    """The calls in their order of execution."""
    order = _sorted_by_after(calls)
    planned = []
    for count_before, position in enumerate(order):
        call = calls[position]
        waits_for = [earlier for earlier in order[:count_before] if _waits_for(call, calls[earlier])]
        needs = [earlier for earlier in waits_for if _needs(call, calls[earlier])]
        planned.append(PlannedCall(position, waits_for, needs))
    return planned


def _sorted_by_after(calls: Sequence[CallToOrder]) -> list[int]:
    """The model's own order, except that a call is put off until the tools that it comes after have had their turn."""
    remaining = list(range(len(calls)))
    order = []
    while remaining:
        remaining_tools = {calls[position].tool for position in remaining}
        # There always is such a call, because the registry refuses a cycle.
        first_ready = next(position for position in remaining if remaining_tools.isdisjoint(calls[position].after))
        order.append(first_ready)
        remaining.remove(first_ready)
    return order


def _waits_for(call: CallToOrder, earlier: CallToOrder) -> bool:
    if earlier.tool in call.after:
        return True
    both_have_resources = call.resource is not None and earlier.resource is not None
    if both_have_resources and call.resource != earlier.resource:
        return False
    return call.is_write or earlier.is_write


def _needs(call: CallToOrder, earlier: CallToOrder) -> bool:
    if not call.is_write:
        return False
    if earlier.tool in call.after:
        return True
    may_share_resource = call.resource is not None and (
        call.resource == earlier.resource or earlier.resource_is_unclear
    )
    return earlier.is_write and may_share_resource
