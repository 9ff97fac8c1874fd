"""Transactions that wait for SQLite's one connection share a commit, and so its fsync and its pages.

None is answered before that commit, so each is as durable as it would be alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

T = TypeVar("T")
Run: TypeAlias = "Callable[[Callable[[Transaction], Any], bool], Any]"

LARGEST = 64  # transactions in one commit, so that other processes wait some milliseconds at most


class Member(Generic[T]):
    """One queued transaction. `outcome` is set if an earlier one has taken it along."""

    def __init__(self, work: Callable[[Transaction], T]) -> None:
        self.work = work
        self.outcome: tuple[T] | Exception | None = None


class Group:
    """Any thread may `join`; one thread at a time may `commit` and `leave`. Unless `shared`, each runs alone."""

    def __init__(self, *, shared: bool) -> None:
        self._shared = shared
        self._queued: dict[Member[Any], None] = {}

    def join(self, work: Callable[[Transaction], T]) -> Member[T]:
        member = Member(work)
        if self._shared:
            self._queued[member] = None
        return member

    def leave(self, member: Member[Any]) -> None:
        self._queued.pop(member, None)

    def commit(self, member: Member[T], run: Run) -> T:
        if member in self._queued:
            self.leave(member)
            if others := list(self._queued.copy())[: LARGEST - 1]:
                self._together([member, *others], run)
        if isinstance(member.outcome, Exception):
            raise member.outcome
        value: T = run(member.work, True) if member.outcome is None else member.outcome[0]
        return value

    def _together(self, members: list[Member[Any]], run: Run) -> None:
        """If one of them raises, all is rolled back, and each will run alone. A failed commit fails them all."""
        working = False

        def work(tx: Transaction) -> list[Any]:
            nonlocal working
            working = True
            values = [member.work(tx) for member in members]
            working = False
            return values

        for member in members:
            self.leave(member)
        try:
            for member, value in zip(members, run(work, True), strict=True):
                member.outcome = (value,)
        except Exception as error:
            for member in [] if working else members:
                member.outcome = error
