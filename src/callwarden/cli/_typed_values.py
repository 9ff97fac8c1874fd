"""Reads the values that an operator types for `callwarden ops`: a point in time, and new values for arguments."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from callwarden.cli._durations import parse_duration
from callwarden.cli._errors import InputError


def parse_time(text: str | None, option: str) -> datetime | None:
    """An ISO date or time, in UTC unless it says otherwise, or an age such as 2h."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        try:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text, option))
        except (InputError, OverflowError):
            forms = "a date such as 2026-12-29, a time such as 2026-12-29T14:30, or an age such as 2h"
            raise InputError(f"{option} is {text!r}; give {forms}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_changes(settings: Sequence[str], present: Mapping[str, Any]) -> dict[str, Any]:
    """Each NAME=VALUE as an argument's new value. It is text if the argument is text now, and otherwise JSON."""
    changes: dict[str, Any] = {}
    for setting in settings:
        name, has_value, value = setting.partition("=")
        if not has_value or name in changes:
            raise InputError(f"--set {setting!r}: give each argument once, as NAME=VALUE, such as cents=5000")
        try:
            changes[name] = value if isinstance(present.get(name), str) else json.loads(value)
        except ValueError:
            changes[name] = value  # The tool's validation says so if it does not take text.
    return changes
