"""Tells whether a figure follows from others by the arithmetic that an honest answer does.

For an amount, that is a total, a difference, a price times a quantity, a share or a percentage. For a date or a time,
it is a start plus a duration.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import combinations

from callwarden.claims._facts import CallFacts
from callwarden.claims._figures import Day, Figure, Reading

# Among many numbers almost any figure is some sum, and finding which takes long. Such a figure passes untested.
_MAX_TERMS = 40
_MAX_TERMS_FOR_THREE = 8
_MAX_QUANTITY = 1000
_CENT = Decimal("0.01")
_LEAP_YEAR = 2024  # Any day of the year exists in it.


def is_simple_sum(
    figure: Figure, calls: Sequence[CallFacts], other_figures: Sequence[Figure], *, is_share: bool = False
) -> bool:
    """Whether the figure follows from those of the calls, and from the answer's `other_figures`.

    `is_share` means that it is told as a part, as in "$99 each". Half of a refund must not pass for the refund.
    """
    quantities = {number for call in calls for number in call.numbers if 0 < number <= _MAX_QUANTITY}
    list_lengths = {length for call in calls for length in call.list_lengths if length}
    divisors = quantities | list_lengths if is_share else quantities
    by_field: dict[str, list[frozenset[Reading]]] = defaultdict(list)
    for call in calls:
        for fact in call.facts:
            if fact.kind == figure.kind and "former" not in fact.labels:
                by_field[fact.field].append(fact.readings)
    if len(quantities) > _MAX_TERMS:
        return True
    if figure.kind != "amount":
        starts = {reading for column in by_field.values() for readings in column for reading in readings}
        return any(_is_after(told, start, quantities) for told in figure.readings for start in starts)

    told_amounts = [amount for amount in figure.readings if isinstance(amount, Decimal)]
    stated = [_amount(other.readings, in_cents=False) for other in other_figures if other.kind == "amount"]
    # Whole numbers may be in cents, but then all of them are.
    for in_cents in (False, True):
        columns = [[_amount(readings, in_cents=in_cents) for readings in column] for column in by_field.values()]
        if len({amount for column in columns for amount in column}) + len(stated) > _MAX_TERMS:
            return True
        for result in _results(columns, stated, quantities | list_lengths, divisors):
            if any(abs(abs(result) - told) < _CENT for told in told_amounts):
                return True
    return False


def _amount(readings: frozenset[Reading], *, in_cents: bool) -> Decimal:
    amounts = [reading for reading in readings if isinstance(reading, Decimal)]
    return min(amounts) if in_cents else max(amounts)


def _results(
    columns: list[list[Decimal]], stated: list[Decimal], quantities: set[Decimal], divisors: set[Decimal]
) -> Iterator[Decimal]:
    """What can be worked out. A column has the amounts of one field, such as the price of each item."""
    totals = {sum(column, Decimal(0)) for column in columns}
    # An amount that is both an argument and a result counts once, but two items can have the same price.
    terms = totals.union(*columns)
    yield from totals
    yield sum(stated, Decimal(0))
    for column in columns:
        yield from (2 * amount for amount in set(column) if column.count(amount) > 1)
    for first, second in combinations(terms.union(stated), 2):
        yield first + second
        yield first - second
    if len(terms) <= _MAX_TERMS_FOR_THREE:
        yield from (sum(three, Decimal(0)) for three in combinations(terms, 3))
    for amount in terms:
        for quantity in quantities:
            percentage = amount * quantity / 100
            yield from (amount * quantity, percentage, amount + percentage, amount - percentage)
        yield from (amount / divisor for divisor in divisors)


def _is_after(told: Reading, start: Reading, durations: set[Decimal]) -> bool:
    """Whether a time is some minutes or hours after the start, or a date some days or weeks."""
    if isinstance(told, int) and isinstance(start, int):
        return any(told - start in (duration, 60 * duration) for duration in durations)
    if isinstance(told, Day) and isinstance(start, Day) and start.month:
        with suppress(ValueError, OverflowError):  # The start may be no real date.
            first = date(start.year or _LEAP_YEAR, start.month, start.day)
            ends = [first + timedelta(days=int(duration) * unit) for duration in durations for unit in (1, 7)]
            return any(told.may_be(Day(end.month, end.day)) for end in ends)
    return False
