"""Which failures of the model's API pass, and how long the server asks to wait."""

from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from callwarden.wire._reply import mapping, string

# These come as 429, like a rate limit, but no wait mends them.
_NEVER = frozenset(
    {
        "insufficient_quota",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "api_key_spend_limit_exceeded",
        "billing_not_active",
        "billing_hard_limit_reached",
        "usage_limit_reached",
        "misalignment_policy_violation",
    }
)
_PASSING = frozenset(
    {
        "rate_limit_exceeded",
        "rate_limit_error",
        "slow_down",
        "server_is_overloaded",
        "overloaded_error",
        "server_error",
        "internal_error",
        "conversation_locked",
    }
)


@dataclass(frozen=True, kw_only=True)
class Failure:
    message: str
    code: str | None = None
    status: int | None = None
    """The HTTP status, when that was not 200."""
    passing: bool = False
    wait: float | None = None
    request_id: str | None = None


def read_failure(error: object, *, status: int | None, headers: Mapping[str, str], now: float) -> Failure:
    """Read the error that a server sent, with an HTTP status or, after a 200, inside the reply."""
    error = error[0] if isinstance(error, list) and error else error
    error = mapping(error).get("error") or error
    fields = mapping(error)
    message = string(fields.get("message")) or str(fields.get("detail") or error or "no reason given")
    names = [name for key in ("code", "type") if (name := string(fields.get(key))) and name != "error"]
    # A gateway that has already answered 200 puts the status of the server behind it in `code`.
    number = status or (fields["code"] if isinstance(fields.get("code"), int) else None)
    if _NEVER.intersection(names) or (number == 429 and message.startswith("Request too large")):
        passing = False
    elif headers.get("x-should-retry") in ("true", "false"):
        passing = headers["x-should-retry"] == "true"
    elif number is None:
        passing = not names or not _PASSING.isdisjoint(names)
    else:
        passing = number in (408, 409, 429) or number >= 500 or "conversation_locked" in names
    return Failure(
        message=message,
        code=names[0] if names else None,
        status=status,
        passing=passing,
        wait=_wait(headers, now),
        request_id=headers.get("x-request-id"),
    )


def _wait(headers: Mapping[str, str], now: float) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(mktime_tz(date) - now, 0) if date and date[0] <= 9999 else None
