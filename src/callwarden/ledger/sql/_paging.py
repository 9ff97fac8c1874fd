"""Paging both ways through the serial numbers of rows, wherever those come from.

A page begins at a row and never at an offset. So it costs the same at any depth, and no row is skipped when those
before it leave the list.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
Other = TypeVar("Other")

Reach = Literal["everything", "newest_matches", "recent_text"]
"""How much of the ledger a search has looked at. `_browsing.py` explains the two bounds."""


class Place(NamedTuple):
    """Which page is wanted: the rows just after this serial number, or just before it, or else the first ones."""

    size: int
    newest_first: bool
    after: int | None = None
    before: int | None = None


@dataclass(frozen=True, kw_only=True)
class Page(Generic[T]):
    items: list[T]
    total: int
    is_total_exact: bool
    """If not, there are more than `total`, or there may be."""
    previous_before: int | None
    next_after: int | None
    """With `previous_before`, where the neighbouring pages are. Each is None if there is no such page."""
    reach: Reach

    def with_items(self, items: list[Other]) -> Page[Other]:
        """The same page, with another form of its items."""
        return Page(**{**vars(self), "items": items})


class Serials(Protocol):
    """The serial numbers of the rows that belong in a list."""

    reach: Reach

    def beyond(self, cursor: int | None, *, descending: bool, most: int) -> list[int]:
        """Those that come after the cursor in this order. Without a cursor, the first ones."""

    def count(self) -> tuple[int, bool]:
        """How many there are, and whether that is exact."""


class InIndex:
    """The rows of a table that meet any one of some conditions. One stretch of an index has to answer each."""

    reach: Reach = "everything"

    def __init__(
        self,
        connection: sa.Connection,
        table: sa.Table,
        conditions: Sequence[sa.ColumnElement[bool]],
        *,
        most_counted: int | None = None,
    ) -> None:
        self._connection = connection
        self._seq: sa.Column[Any] = table.c.seq
        self._queries = [sa.select(self._seq).where(condition) for condition in conditions]
        self._most_counted = most_counted

    def beyond(self, cursor: int | None, *, descending: bool, most: int) -> list[int]:
        found: list[int] = []
        for query in self._queries:
            if cursor is not None:
                query = query.where(self._seq < cursor if descending else self._seq > cursor)
            found += self._connection.scalars(query.order_by(self._seq.desc() if descending else self._seq).limit(most))
        return sorted(found, reverse=descending)[:most]

    def count(self) -> tuple[int, bool]:
        most = self._most_counted
        total = 0
        for query in self._queries:
            counted = query if most is None else query.order_by(self._seq.desc()).limit(most + 1)
            total += self._connection.execute(sa.select(sa.func.count()).select_from(counted.subquery())).scalar_one()
        return (total, True) if most is None or total <= most else (most, False)


@dataclass
class Found:
    """The matches of a search, which are few enough to hold in memory."""

    serials: list[int]
    reach: Reach = "everything"

    def beyond(self, cursor: int | None, *, descending: bool, most: int) -> list[int]:
        later = [seq for seq in self.serials if cursor is None or (seq < cursor if descending else seq > cursor)]
        return sorted(later, reverse=descending)[:most]

    def count(self) -> tuple[int, bool]:
        return len(self.serials), self.reach != "newest_matches"


def page_of(serials: Serials, place: Place) -> Page[int]:
    """If no row is left at that place, as when they have all been decided since, this is the first page."""
    size = place.size
    newest_first = place.newest_first
    shown: list[int] = []
    if place.after is not None:
        shown = serials.beyond(place.after, descending=newest_first, most=size)
    elif place.before is not None:
        shown = serials.beyond(place.before, descending=not newest_first, most=size)
        shown = shown[::-1] if len(shown) == size else []
    has_previous = shown and serials.beyond(shown[0], descending=not newest_first, most=1)
    shown = shown or serials.beyond(None, descending=newest_first, most=size)
    has_next = len(shown) == size and serials.beyond(shown[-1], descending=newest_first, most=1)
    total, is_total_exact = serials.count()
    return Page(
        items=shown,
        total=total,
        is_total_exact=is_total_exact,
        previous_before=shown[0] if has_previous else None,
        next_after=shown[-1] if has_next else None,
        reach=serials.reach,
    )
