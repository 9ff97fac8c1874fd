"""Reads the errors of OpenAI and compatible servers: what went wrong, whether to try again, and after how long."""

from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from callwarden.wire._json import as_dict, as_text
from callwarden.wire._types import Failure

# These come with status 429, like a rate limit, but waiting does not help.
_PERMANENT_CODES = frozenset(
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
# An error inside a reply has no HTTP status, so its code must show that it is worth another attempt.
_TRANSIENT_CODES = frozenset(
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
_SECONDS_PER_UNIT = {"retry-after-ms": 0.001, "retry-after": 1}  # The more precise header comes first.
_LAST_YEAR = 9999  # Python cannot convert a later date.


def read_failure(error: object, *, status: int | None, headers: Mapping[str, str], now: float) -> Failure:
    """Read an error that came with an HTTP status or, when `status` is None, inside a reply. `now` is Unix time."""
    error = _unwrap(error)
    fields = as_dict(error)
    message = as_text(fields.get("message")) or str(fields.get("detail") or error or "no reason given")
    # Servers put the error's name in either field. "error" only says that it is one.
    names = [as_text(fields.get("code")), as_text(fields.get("type"))]
    codes = [name for name in names if name and name != "error"]

    upstream_status = status
    if not status and isinstance(fields.get("code"), int):
        # A gateway that has already answered 200 puts the status of the server behind it in `code`.
        upstream_status = fields["code"]

    return Failure(
        message=message,
        code=codes[0] if codes else None,
        status=status,
        transient=_is_transient(message, codes, upstream_status, headers),
        retry_after=_retry_after(headers, now),
        request_id=headers.get("x-request-id"),
    )


def _unwrap(error: object) -> object:
    """The error itself, which a server may put in a list, under the key "error", or both."""
    if isinstance(error, list) and error:
        error = error[0]
    return as_dict(error).get("error") or error


def _is_transient(message: str, codes: list[str], status: int | None, headers: Mapping[str, str]) -> bool:
    if _PERMANENT_CODES.intersection(codes):
        return False
    if status == 429 and message.startswith("Request too large"):
        return False  # This one request is over the rate limit by itself, and always will be.
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        return advice == "true"
    if status is None:
        return not codes or not _TRANSIENT_CODES.isdisjoint(codes)
    return status in (408, 409, 429) or status >= 500 or "conversation_locked" in codes


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that the server asks us to wait. It may give a number, or the date at which to come back."""
    for header, seconds_per_unit in _SECONDS_PER_UNIT.items():
        value = headers.get(header, "")
        is_plain_number = value.replace(".", "", 1).isdecimal()  # `float` would also accept "nan" and "-1".
        if is_plain_number:
            return float(value) * seconds_per_unit
    date = parsedate_tz(headers.get("retry-after", ""))
    if date is None or date[0] > _LAST_YEAR:
        return None
    return max(mktime_tz(date) - now, 0)
