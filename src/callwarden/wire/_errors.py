"""Reads the errors of a model's server: what went wrong, whether to try again, and after how long.

One reader serves every API, because gateways pass on one provider's errors in another provider's format.
"""

import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from callwarden.wire._json import as_dict, as_dicts, as_text
from callwarden.wire._types import Failure, Feature, Objection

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
        "enforced_spend_limit_reached",
    }
)
# An error inside a reply has no HTTP status, so its code must show that it is worth another attempt.
_TRANSIENT_CODES = frozenset(
    {
        "rate_limit_exceeded",
        "rate_limit_error",
        "too_many_requests",  # Azure sends its rate limits, and its lack of capacity, as events of a stream.
        "no_capacity",
        "slow_down",
        "service_unavailable",
        "service_unavailable_error",
        "overloaded",
        "server_is_overloaded",
        "overloaded_error",
        "server_error",
        "internal_error",
        "conversation_locked",
        "api_error",  # Anthropic.
        "timeout_error",
        "throttlingException",  # Bedrock.
        "serviceUnavailableException",
        "internalServerException",
        "modelStreamErrorException",
        "modelTimeoutException",
    }
)
# Groq answers 400 when it cannot parse what the model wrote. The request is not at fault, and the model may do better.
_MALFORMED_REPLY_CODES = frozenset({"tool_use_failed", "output_parse_failed", "json_validate_failed"})

# Few servers have a code for each objection, so these are looked for in the codes and the message alike, in this order.
_OBJECTIONS: dict[Objection, re.Pattern[str]] = {
    "too_long": re.compile(
        r"(?<!search_)context.?(length|window|size|limit)|(prompt|input)( is)?.too.long"
        r"|reduce the length of the messages"
        r"|^too many tokens|input tokens? (count|exceed)|maximum (prompt|model) length|request.too.large"
        r"|string_above_max_length.*(input|messages)|'(input|messages)': array too long"
    ),
    "reasoning": re.compile(r"encrypted.content|(thought|thinking)`?.(signature|block)|\brs_\w+|type 'reasoning'"),
    "prompt": re.compile(r"invalid_prompt|content.(filter|policy|management)|bio_policy|image|invalid.file"),
    "history": re.compile(
        r"\b(input|messages|contents)(\[|\.)\d|message.order|roles must alternate|function (call|response) turn"
    ),
}
_FEATURES: dict[Feature, re.Pattern[str]] = {
    "constrained_output": re.compile(r"schema|grammar|strict\b|output_config|structured output|response.mime.type"),
    "forced_call": re.compile(r"tool.choice|function.calling.(config|mode)|(any|validated)\W+mode|mode\W+any"),
}
_REFUSING_STATUSES = (400, 413, 422)

_WAIT_IN_MESSAGE = re.compile(r"(?:try again in|retry after|retry in) (\d+(?:\.\d+)?) ?(ms|s)(?:econds?)?\b", re.I)
_SECONDS_PER_UNIT = {"retry-after-ms": 0.001, "retry-after": 1}  # The more precise header comes first.
_LAST_YEAR = 9999  # Python cannot convert a later date.


def read_failure(error: object, *, status: int | None, headers: Mapping[str, str], now: float) -> Failure:
    """Read an error that came with an HTTP status or, when `status` is None, inside a reply. `now` is Unix time."""
    error = _unwrap(error)
    fields = as_dict(error)
    message = as_text(fields.get("message")) or str(fields.get("detail") or error or "no reason given")
    # Servers put the error's name in any of these fields. "error" only says that it is one.
    detailed_code = as_dict(fields.get("details")).get("error_code")
    names = map(as_text, [detailed_code, fields.get("code"), fields.get("type"), fields.get("status")])
    codes = [name for name in names if name and name != "error"]

    upstream_status = status
    if not status and re.fullmatch(r"[45][0-9][0-9]", str(fields.get("code"))):
        # A gateway that has already answered 200 puts the status of the server behind it in `code`.
        upstream_status = int(fields["code"])

    # OpenRouter's own message is only "Provider returned error". The provider's is in the metadata.
    provider_error = as_text(as_dict(fields.get("metadata")).get("raw"))
    description = "\n".join([message, provider_error, " ".join([*codes, as_text(fields.get("param"))])]).lower()
    objection = _objection(description, codes, upstream_status)

    retry_after = _wait_in_headers(headers, now)
    if retry_after is None:
        retry_after = _wait_in_body(fields, message)

    return Failure(
        message=message,
        code=codes[0] if codes else None,
        status=status,
        transient=objection != "too_long" and _is_transient(codes, upstream_status, headers),
        retry_after=retry_after,
        request_id=headers.get("x-request-id") or headers.get("request-id") or headers.get("x-amzn-requestid"),
        objection=objection,
        unsupported=_unsupported(description) if objection not in (None, "too_long", "reasoning") else None,
    )


def _unwrap(error: object) -> object:
    """The error itself, which a server may put in a list, under the key "error", or both."""
    if isinstance(error, list) and error:
        error = error[0]
    return as_dict(error).get("error") or error


def _objection(description: str, codes: list[str], status: int | None) -> Objection | None:
    """What the server objects to in the request, or None if the failure has nothing to do with what that holds."""
    if not (_PERMANENT_CODES | _MALFORMED_REPLY_CODES).isdisjoint(codes):
        return None
    if status == 413 or (status == 429 and description.startswith("request too large")):
        return "too_long"  # With 429, this one request is over the rate limit by itself, and always will be.
    named = next((objection for objection, words in _OBJECTIONS.items() if words.search(description)), None)
    if status in _REFUSING_STATUSES:
        return named or "other"
    if status is None and _TRANSIENT_CODES.isdisjoint(codes):
        return named
    # A reasoning item that the server no longer stores gives 404, and some local servers report an overflow as 500.
    return named if (status, named) in ((404, "reasoning"), (500, "too_long")) else None


def _unsupported(description: str) -> Feature | None:
    return next((feature for feature, words in _FEATURES.items() if words.search(description)), None)


def _is_transient(codes: list[str], status: int | None, headers: Mapping[str, str]) -> bool:
    if _PERMANENT_CODES.intersection(codes):
        return False
    if _MALFORMED_REPLY_CODES.intersection(codes):
        return True
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        return advice == "true"
    if status is None:
        return not codes or not _TRANSIENT_CODES.isdisjoint(codes)
    return status in (408, 409, 429) or status >= 500 or "conversation_locked" in codes


def _wait_in_body(fields: Mapping[str, object], message: str) -> float | None:
    """Gemini gives the wait in a `google.rpc.RetryInfo`. An error inside a stream can only give it in its message."""
    for detail in as_dicts(fields.get("details")):
        delay = re.fullmatch(r"(\d+(?:\.\d+)?)s", as_text(detail.get("retryDelay")))
        if delay:
            return float(delay[1])
    wait = _WAIT_IN_MESSAGE.search(message)
    if wait is None:
        return None
    return float(wait[1]) / 1000 if wait[2].lower() == "ms" else float(wait[1])


def _wait_in_headers(headers: Mapping[str, str], now: float) -> float | None:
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
