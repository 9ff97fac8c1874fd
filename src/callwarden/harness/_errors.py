"""The error for input that cannot be used, and helpers to word such errors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from callwarden.schema._errors import clip


class UnusableInput(ValueError):
    """A file, a case, a sample or a set of dependencies cannot be used. The message says where and why."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` before the message of an error in the block. Nested blocks give `cases.yaml: case 2: expect: ...`."""
    try:
        yield
    except UnusableInput as error:
        raise UnusableInput(f"{place}: {error}") from None


def quoted(value: Any, limit: int = 160) -> str:
    """A value for a message: as JSON, cut at `limit` characters."""
    return clip(json.dumps(value, ensure_ascii=False, default=str), limit)


def describe_error(error: BaseException) -> str:
    """An exception's type and the start of its text, as in `KeyError: 'note'`."""
    return f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
