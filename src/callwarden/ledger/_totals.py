"""The totals behind a tool's limits. Pure.

Each limit has one *total* for each user, resource or whatever else it is counted per. A write that starts adds its
*share* to that total, and one that fails takes it off again. The total is stored, so checking a limit does not add up
past writes. With a rolling window, the shares that have left the window since the last write are taken off first.

Amounts are decimals and are never rounded.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
ZERO = Decimal(0)
SEVERAL_OWNERS = "several"


@dataclass(frozen=True, kw_only=True)
class Share:
    """What one call would add to one total."""

    total: str
    """A digest that names the total: its tenant, its limit, and what it is counted per."""
    limit: str
    per: str
    """"user", "tenant", "resource", "conversation" or "callback"."""
    label: str
    """The user, resource or other text that this total is for, to show to an operator."""
    amount: Decimal
    at_most: Decimal
    within: float | None
    asks_for_approval: bool
    """Past the limit, the call waits for a person instead of being refused."""


@dataclass(frozen=True, kw_only=True)
class Total:
    used: Decimal = ZERO
    counts_after: float = 0.0
    """`used` is the sum of the shares that were taken after this time."""
    last_taken: float = 0.0
    owner: str | None = None
    """The digest of the one user whose writes make it up, or `SEVERAL_OWNERS`. None while nothing is used."""
    revision: int | None = None
    """None until it has been stored."""

    def room(self, at_most: Decimal) -> Decimal:
        return max(_EXACT.subtract(at_most, self.used), ZERO)

    def would_pass(self, share: Share) -> bool:
        """Whether adding the share would take the total over its limit."""
        return _EXACT.add(self.used, share.amount) > share.at_most

    def plus(self, amount: Decimal, owner: str) -> "Total":
        is_sole_owner = self.owner in (None, owner)
        return replace(self, used=_EXACT.add(self.used, amount), owner=owner if is_sole_owner else SEVERAL_OWNERS)

    def minus(self, amount: Decimal) -> "Total":
        used = _EXACT.subtract(self.used, amount)
        return replace(self, used=used, owner=self.owner if used else None)


@dataclass(frozen=True, kw_only=True)
class LimitUsage:
    """One total, as an operator sees it."""

    limit: str
    per: str
    label: str | None
    """The user, resource or other text that it is for. None if a user who had a share in it has been erased."""
    used: Decimal
    at_most: Decimal
    """As it was at the last write."""
    within: float | None


def window_start(now: float, within: float | None) -> float:
    return 0.0 if within is None else max(now - within, 0.0)


def moved_to(total: Total, start: float, between: Iterable[tuple[Decimal, str]]) -> Total:
    """The total for a window that begins at `start`.

    `between` are the amounts and owners of the shares between the old start and the new. The start moves back only if a
    deploy has made the window longer, or the clock has stepped back.
    """
    if total.last_taken <= start:
        return replace(total, used=ZERO, owner=None, counts_after=start)
    for amount, owner in between:
        total = total.minus(amount) if start > total.counts_after else total.plus(amount, owner)
    return replace(total, counts_after=start)
