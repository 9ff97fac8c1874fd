"""Reads back the limits that callwarden wrote into a description.

JSON Schema cannot put a bound on a decimal or a date, which are sent as strings. callwarden enforces such a bound, and
tells the model in a sentence: "Expects at most 500, at most 2 decimal places." or "Must be in the future." A lock file
holds only that sentence, so lint and diff have to find the limits there.
"""

import re
from decimal import Decimal
from typing import Any

_SENTENCE = re.compile(r"\b(?:Expects|Must be(?= in the (?:past|future))) ((?:(?!Expects).){1,300}?)\.(?= |$)")
_LIMIT = re.compile(r"(?:at least|at most|more than|less than|a multiple of|no repeated|in the) \S.*")
# A limit that can be ordered, such as "at least 2026-01-01" or "at most 2 decimal places". `unit` has no plural "s".
_BOUND = re.compile(
    r"(?:(?P<lower>at least|more than)|at most|less than) "
    r"(?P<value>(?P<number>-?\d+(?:\.\d+)?)|(?P<date>\d{4}-\d\d-\d\d)|\S+)(?P<unit>(?: [a-z]+?)*?)s?"
)


def described_limits(description: str) -> list[str]:
    """Each limit that a description states, such as `["at most 500", "at most 2 decimal places"]`."""
    clauses = [clause for sentence in _SENTENCE.findall(description) for clause in sentence.split(", ")]
    return [clause for clause in clauses if _LIMIT.fullmatch(clause)]


def without_limits(description: str) -> str:
    """The description as its author wrote it. A sentence of theirs that also starts with "Expects" is kept."""
    return _SENTENCE.sub(_drop_if_limit, description).strip()


def _drop_if_limit(sentence: re.Match[str]) -> str:
    return "" if described_limits(sentence[0]) else sentence[0]


def implies(old: str, new: str) -> bool:
    """Whether every value within the old limit is sure to be within the new one. "at most 5" implies "at most 9"."""
    old_bound = _BOUND.fullmatch(old)
    new_bound = _BOUND.fullmatch(new)
    if not (old_bound and new_bound):
        return old == new
    is_lower = bool(new_bound["lower"])
    if bool(old_bound["lower"]) != is_lower or old_bound["unit"] != new_bound["unit"]:
        return False

    are_numbers = old_bound["number"] and new_bound["number"]
    are_dates = old_bound["date"] and new_bound["date"]  # ISO dates sort as text.
    old_value: Any = Decimal(old_bound["value"]) if are_numbers else old_bound["value"]
    new_value: Any = Decimal(new_bound["value"]) if are_numbers else new_bound["value"]
    if old_value == new_value:
        old_excludes_it = "than" in old
        new_excludes_it = "than" in new
        return old_excludes_it or not new_excludes_it
    if not (are_numbers or are_dates):
        return False
    return bool(old_value > new_value if is_lower else old_value < new_value)
