"""Finds the two ids that a receipt shows without being asked: the service's reference, and the id of the record.

Both come from outside, so each is shown only if it has the form of an id, which leaves no room for a message.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# One word of up to 64 characters, with at least one digit or capital letter. This leaves out words such as "pending".
_REFERENCE = re.compile(r"(?=.*[0-9A-Z])#?[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_REFERENCE_FIELDS = (
    "reference",
    "référence",
    "ref",
    "confirmation",
    "confirmation_number",
    "confirmation_code",
    "confirmation_id",
    "transaction_id",
)
# `charge_card` may return a `card_number`. That names who paid or how, and must not be shown as the write's reference.
_PARTIES_AND_MEANS = frozenset(
    {"account", "bank", "card", "client", "customer", "iban", "member", "passport", "phone", "routing", "user"}
)

# The model writes arguments, so their form is stricter: "#W123" or "ORD-2024-17".
_RECORD_ID = re.compile(
    r"#?(?:[A-Za-z]{1,12}[-_]?){0,2}"  # Up to two prefixes.
    r"[0-9][A-Za-z0-9]{0,31}"  # The main part, which starts with a digit.
    r"(?:[-_][A-Za-z]?[0-9][A-Za-z0-9]{0,11}){0,4}"  # Up to four more parts, each with a digit.
)
_ID_PARAMETER = re.compile(r"(?:^|_)(?:id|ref|reference)(?:$|_)|^(?:order|commande)(?:_number)?$")


def find_reference(result: Any, tool: str, arguments: Mapping[str, Any]) -> str | None:
    """The id that the service gave the write. An id that the call itself sent names a record, and is not that."""
    if not isinstance(result, Mapping):
        return None
    fields = {_snake_case(name): value for name, value in result.items()}
    for name in _likely_fields(tool):
        if name in fields and _has_form(fields[name], _REFERENCE):
            reference = str(fields[name])
            if reference not in map(str, arguments.values()):
                return reference
    return None


@lru_cache(maxsize=1024)
def _likely_fields(tool: str) -> tuple[str, ...]:
    """`create_refund` is likely to give a `refund_id`, whereas a `customer_id` beside it is no reference."""
    words = [word for word in _snake_case(tool).split("_") if word not in _PARTIES_AND_MEANS]
    named_after_tool = [f"{word}_{suffix}" for word in words for suffix in ("id", "number")]
    return (*named_after_tool, *_REFERENCE_FIELDS, "id")


def find_record_id(arguments: Mapping[str, Any]) -> str | None:
    """The first argument that is named like an id and looks like one."""
    for name, value in arguments.items():
        if _ID_PARAMETER.search(_snake_case(name)) and _has_form(value, _RECORD_ID):
            return str(value)
    return None


def _has_form(value: Any, form: re.Pattern[str]) -> bool:
    return type(value) in (str, int) and form.fullmatch(str(value)) is not None


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
