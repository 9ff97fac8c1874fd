"""The loop that all of a worker's duties share: find the items that are due, and work on several of them at once."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from callwarden.ledger._errors import LedgerError
from callwarden.runtime._events import logger
from callwarden.runtime._runtime import Runtime

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

Item = TypeVar("Item", bound=Hashable)

WAIT_AFTER_ERROR = 2.0  # Seconds before a failed item, or a failed search for items, is tried again.


class Duty(Protocol[Item]):
    """One kind of work. Times are seconds since 1970, by the database's clock."""

    head_start: float
    """Seconds for which one item may run before the next is started beside it."""

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[Item]:
        """The items that are due, the longest due first."""

    async def handle(self, item: Item, due_by: float) -> None:
        """Take the item unless another worker has it, do the work, and store when it is next due."""


class Sweep(Generic[Item]):
    """Carries out one duty until `stopping` is done. It then waits for the items that it has started."""

    def __init__(self, runtime: Runtime, duty: Duty[Item], *, concurrency: int, stopping: asyncio.Future[None]) -> None:
        self._ledger = runtime._required_ledger
        self._reporter = runtime._services.reporter
        self._duty = duty
        self._concurrency = concurrency
        self._stopping = stopping
        self._clock = asyncio.get_running_loop().time
        self._active: dict[Item, asyncio.Task[None]] = {}
        self._failed_at: dict[Item, float] = {}
        """When each item's handling last raised. It may still be due, and is skipped so that others get a turn."""

    async def once(self) -> None:
        """Handle all that is due now. Raises `LedgerError` if that cannot be found."""
        due_by = await self._ledger.read(lambda tx: tx.now())
        failure = None
        async with asyncio.TaskGroup() as tasks:
            while not self._stopping.done():
                try:
                    has_started_any = await self._start_due(tasks, due_by, retry_after=math.inf)
                except LedgerError as error:
                    failure = error  # Raised inside the group, it would cancel the writes that are under way.
                    break
                if not (has_started_any or self._active):
                    break
                await self._wait(None if self._active else 0)
        if failure is not None:
            raise failure

    async def forever(self, interval: float) -> None:
        """Handle items as they become due, and look again every `interval` seconds when idle. Errors are logged."""
        async with asyncio.TaskGroup() as tasks:
            while not self._stopping.done():
                try:
                    has_started_any = await self._start_due(tasks, None, retry_after=WAIT_AFTER_ERROR)
                except LedgerError as error:
                    logger.error("%s", error)
                    await self._wait(WAIT_AFTER_ERROR)
                except Exception as error:
                    self._reporter.crashed("The worker", error)
                    await self._wait(WAIT_AFTER_ERROR)
                else:
                    await self._wait(0 if has_started_any else interval)

    async def _start_due(self, tasks: asyncio.TaskGroup, due_by: float | None, *, retry_after: float) -> bool:
        """Start as many items as there is room for, and say whether there were any.

        A `due_by` of None means now. An item that has failed in the last `retry_after` seconds is skipped.
        """
        room = self._concurrency - len(self._active)
        if room == 0:
            return False
        self._failed_at = {item: at for item, at in self._failed_at.items() if self._clock() < at + retry_after}
        passed_over = {*self._active, *self._failed_at}
        found, due_by = await self._ledger.read(partial(self._find, due_by, room + len(passed_over)))
        items = [item for item in found if item not in passed_over][:room]
        for item in items:
            if self._stopping.done():
                break
            task = tasks.create_task(self._handle(item, due_by))
            self._active[item] = task
            await asyncio.wait([task], timeout=self._duty.head_start)
        return bool(items)

    def _find(self, due_by: float | None, most: int, tx: Transaction) -> tuple[Sequence[Item], float]:
        due_by = tx.now() if due_by is None else due_by
        return self._duty.find(tx, due_by, most), due_by

    async def _handle(self, item: Item, due_by: float) -> None:
        try:
            await self._duty.handle(item, due_by)
        except LedgerError as error:
            self._failed_at[item] = self._clock()
            logger.error("%s", error)
        except Exception as error:
            self._failed_at[item] = self._clock()
            self._reporter.crashed("The worker", error)
        finally:
            del self._active[item]

    async def _wait(self, seconds: float | None) -> None:
        """Wait until an item is finished or the sweep is to stop, for that many seconds at most."""
        events = [self._stopping, *self._active.values()]
        await asyncio.wait(events, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
