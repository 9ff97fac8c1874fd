"""What every API needs for calls: ids where a server gave none or repeated one, and the form in which a call goes back.

Servers check the calls in a history, and would refuse the whole request over the model's own mistake. So a call goes
back with a valid name and valid arguments, while its result says what was wrong with the real ones.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import NoReturn

from callwarden.wire._types import Reply

_NOT_ALLOWED_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")
_MAX_NAME_LENGTH = 64
_MAX_ARGUMENTS_LENGTH = 1_000_000  # Longer arguments were refused by validation, and would only fill the context.


def derive_id(*seed: object) -> str:
    """A hash of the seed in nine letters and digits, the only form that every server and chat template accepts."""
    return hashlib.sha256(ascii(seed).encode()).hexdigest()[:9]


def distinct_ids(reply: Reply) -> Iterator[str]:
    """An id for each call of the reply: its own, unless an earlier call has taken that."""
    taken: set[str] = set()
    for call in reply.calls:
        call_id = derive_id(reply.id, call.id, len(taken)) if call.id in taken else call.id
        taken.add(call_id)
        yield call_id


def valid_name(name: str) -> str:
    return _NOT_ALLOWED_IN_A_NAME.sub("_", name[:_MAX_NAME_LENGTH]) or "_"


def arguments_text(arguments: object) -> str:
    """A call's arguments as JSON text. Servers send them as text, as an object, blank or not at all."""
    if not isinstance(arguments, str | None):
        return json.dumps(arguments, ensure_ascii=False)
    return arguments if arguments and not arguments.isspace() else "{}"


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT_JSON = json.JSONDecoder(parse_constant=_reject_constant)  # Python accepts NaN and Infinity, but JSON does not.


def arguments_object(text: object) -> dict[str, object] | None:
    """The arguments as an object that a server takes back, or None if they are not one."""
    if not isinstance(text, str) or len(text) > _MAX_ARGUMENTS_LENGTH:
        return None
    try:
        value = _STRICT_JSON.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def valid_arguments(arguments: object) -> dict[str, object]:
    """The arguments for an API that takes them back as an object. They are empty if the model's were not one."""
    parsed = arguments_object(arguments_text(arguments)) or {}
    try:
        json.dumps(parsed, allow_nan=False)  # Python reads a number such as 1e999 as infinity.
    except (ValueError, RecursionError):
        return {}
    return parsed
