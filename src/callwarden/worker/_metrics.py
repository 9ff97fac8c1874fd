"""Gauges of the work that is open in a ledger, for an operator's alerts.

Counting reads every open row, so a worker does it only when OpenTelemetry is set up, and only now and then. The gauges
give the latest count whenever they are collected.
"""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._telemetry import meter_provider

if TYPE_CHECKING:
    from callwarden.ledger.sql._backlog import Backlog
    from callwarden.ledger.sql._database import Transaction

INTERVAL = 15.0  # Seconds between two counts.
_NOTICES = "notices"  # The key of their backlog. Every other key is a state of operations.

_latest: weakref.WeakKeyDictionary[Ledger, tuple[float, dict[str, Backlog]]] = weakref.WeakKeyDictionary()
"""For each ledger that a worker of this process has counted, when it did so and what it found."""


async def count_backlog(ledger: Ledger) -> None:
    provider = meter_provider()
    if provider is not None:
        _create_gauges(provider)
        backlogs = await ledger.read(_read)
        _latest[ledger] = (time.monotonic(), backlogs)


def _read(tx: Transaction) -> dict[str, Backlog]:
    from callwarden.ledger.sql._backlog import notice_backlog, operation_backlogs

    return {**operation_backlogs(tx.connection), _NOTICES: notice_backlog(tx.connection)}


@lru_cache(maxsize=1)
def _create_gauges(provider: Any) -> None:
    meter = provider.get_meter("callwarden")
    for name, unit, description, of_notices in (
        ("callwarden.operations.open", "{operation}", "Operations that are waiting, unknown or accepted", False),
        ("callwarden.operations.oldest_age", "s", "Age of the oldest operation in each of those states", False),
        ("callwarden.notices.undelivered", "{notice}", "Notices that no receiver has taken", True),
        ("callwarden.notices.oldest_age", "s", "Age of the oldest undelivered notice", True),
    ):
        observe = partial(_observe, of_notices=of_notices, ages=unit == "s")
        meter.create_observable_gauge(name, [observe], unit, description)


def _observe(options: object, *, of_notices: bool, ages: bool) -> Iterator[Any]:
    from opentelemetry.metrics import Observation

    # Two runtimes may share a database. Its latest count comes last, and so is the one that is kept.
    counts = sorted(_latest.items(), key=lambda item: item[1][0])
    by_database = {ledger.identity: backlogs for ledger, (_, backlogs) in counts}
    keys = {key for backlogs in by_database.values() for key in backlogs if (key == _NOTICES) == of_notices}
    for key in keys:
        found = [backlogs[key] for backlogs in by_database.values()]
        value = max(each.oldest_age for each in found) if ages else sum(each.size for each in found)
        yield Observation(value, {} if of_notices else {"callwarden.state": key})
