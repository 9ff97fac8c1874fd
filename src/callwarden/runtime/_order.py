"""Which calls of a turn wait for which. Pure."""

from collections.abc import Sequence
from typing import NamedTuple


class Place(NamedTuple):
    tool: str
    write: bool
    resource: str | None
    after: tuple[str, ...]
    resource_unclear: bool = False
    """It declares a resource, but its arguments do not say which: it may be any."""


class Plan(NamedTuple):
    position: int
    waits: list[int]
    """The calls that must be over before it starts."""
    needs: list[int]
    """Those of them that must also have succeeded."""


def plan(places: Sequence[Place]) -> list[Plan]:
    """The calls in their order of execution."""
    order = _sorted(places)
    plans = []
    for rank, index in enumerate(order):
        place = places[index]
        waits = [earlier for earlier in order[:rank] if _waits(place, places[earlier])]
        plans.append(Plan(index, waits, [earlier for earlier in waits if _needs(place, places[earlier])]))
    return plans


def _sorted(places: Sequence[Place]) -> list[int]:
    """The model's order, with a call put off only until the tools that it comes after are through."""
    left, order = list(range(len(places))), []
    while left:
        coming = {places[index].tool for index in left}
        order.append(next(index for index in left if coming.isdisjoint(places[index].after)))
        left.remove(order[-1])
    return order


def _waits(place: Place, earlier: Place) -> bool:
    apart = None not in (place.resource, earlier.resource) and place.resource != earlier.resource
    return earlier.tool in place.after or ((place.write or earlier.write) and not apart)


def _needs(place: Place, earlier: Place) -> bool:
    together = place.resource is not None and (place.resource == earlier.resource or earlier.resource_unclear)
    return place.write and (earlier.tool in place.after or (earlier.write and together))
