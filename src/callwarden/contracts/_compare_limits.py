"""Compares the limits of two locks of one tool.

A limit that was loosened or removed counts as a breaking change: a call that it refused now moves money. That is easy
to miss in a review, so `diff` fails until the lock is written again.
"""

import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from callwarden.contracts._difference import Difference, describe_change
from callwarden.schema._errors import quote


def compare_limits(old: Any, new: Any) -> Iterator[Difference]:
    """Each is a policy's `limits`, which maps a limit's name to its terms, or None."""
    old = _as_mapping(old)
    new = _as_mapping(new)
    for name in sorted(old | new):
        limit = f"limit {quote(name)}"
        if name not in new:
            yield Difference(f"{limit} removed", breaking=True)
        elif name not in old:
            yield Difference(f"{limit} added", breaking=False)
        else:
            old_terms = _as_mapping(old[name])
            new_terms = _as_mapping(new[name])
            for term in sorted(old_terms | new_terms):
                before = old_terms.get(term)
                after = new_terms.get(term)
                if before != after:
                    effect = _effect_of_change(term, before, after)
                    change = describe_change(term, before, after)
                    yield Difference(f"{limit} {effect}: {change}", breaking=effect != "tightened")


def _effect_of_change(term: str, before: Any, after: Any) -> str:
    try:
        if term == "at_most":
            return "loosened" if Decimal(after) > Decimal(before) else "tightened"
        if term == "within":  # A shorter window forgets sooner, and a limit with no window never forgets.
            return "loosened" if (after or math.inf) < (before or math.inf) else "tightened"
    except (InvalidOperation, TypeError, ValueError):  # One of the two is a callback.
        return "may be loosened"
    if term == "then":
        return "loosened" if after == "approval" else "tightened"
    return "may be loosened"  # It now adds up something else, or its totals start again from zero.


def _as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
