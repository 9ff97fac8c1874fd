"""Finds the failure in a value that a handler or `reconcile` returned. It does no I/O.

Code often returns a failure instead of raising it. `returned_error` gives the exception that such a value stands for,
so that the runtime has one way to handle both. For a write, the class of that exception says what is known:

    returned value                                   stands for        so the write
    {"ok": False}, also as JSON text                 ToolError         did nothing
    an HTTP response that refuses the request        ToolError         did nothing
    any other HTTP response that is not 2xx          UnclearFailure    may have happened
    an MCP result with `isError` or `"ok": false`    UnclearFailure    may have happened
    an exception                                     itself            as if it had been raised
    a coroutine, or `Rejected` with no parentheses   TypeError         may have happened

"Did nothing" lets the write be sent again, so it needs a promise: the handler's own, or that of the HTTP standard. An
MCP server makes none. It reports a crash after the payment in the same way as a refusal before it.

Responses and MCP results are recognised by their attributes, so that no HTTP or MCP library has to be imported.
"""

import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

from callwarden.tools._errors import ToolError, UnclearFailure, refusal
from callwarden.tools._later import Accepted, Rejected

_NO_MESSAGE = "The tool reported a failure."
_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_MESSAGE_FIELDS = ("message", "reason")
# callwarden's own codes for a write that may have happened. A handler may pass on the envelope of another runtime.
_CODES_OF_DOUBT = ("OUTCOME_UNKNOWN", "IN_PROGRESS")

# The statuses with which a service refuses a request before acting on it. Some 4xx are left out on purpose. A gateway
# may send 408 or 499 while the service is still at work, and 409 or 412 may mean that this very write was already made.
_REFUSING_STATUSES = frozenset(
    {400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 422, 428, 429, 431, 451}
)
_TOO_MANY_REQUESTS = 429
_REQUEST_TIMEOUT = 408
# Where httpx, requests, aiohttp, urllib3 and Starlette keep a body that has been received. The public names would read
# from the network, and so could block the event loop.
_BODY_ATTRIBUTES = ("_content", "_body", "body")

# The fields of an MCP result, as the protocol and as its Python SDK spell them.
_MCP_FIELDS = frozenset(
    {"content", "structuredContent", "isError", "resultType", "_meta"}
    | {"structured_content", "is_error", "result_type", "meta"}
)


def returned_error(value: Any, *, of_write: bool) -> BaseException | None:
    """The exception that a returned value stands for, or None if the value is a success."""
    if _is_flat_data(value):
        return None
    try:
        error = _error_in(value)
        if error is None and of_write:
            return _error_among_members(value)
    except Exception:  # The value contains itself, or cannot be read. Serializing it will report that.
        return None
    return error


def _is_flat_data(value: Any) -> bool:
    """A shortcut for the commonest result: a dict of texts and numbers, with no field that could state a failure."""
    if type(value) is not dict or "ok" in value or "result" in value:
        return False
    return _SCALAR_TYPES.issuperset(map(type, value.values()))


def mistake_in(value: Any) -> TypeError | None:
    """The error for an outcome that lacks its `await` or its parentheses, and so would be taken for data."""
    if inspect.iscoroutine(value):
        return TypeError(f"The result is a coroutine; write `await` before {value.__name__}(...).")
    if isinstance(value, type) and issubclass(value, Accepted | Rejected | BaseException):
        return TypeError(f"The result is the class {value.__name__}; write {value.__name__}(...).")
    return None


def _error_in(value: Any) -> BaseException | None:
    if isinstance(value, BaseException):
        return value
    mistake = mistake_in(value)
    if mistake:
        return mistake
    if isinstance(value, str | bytes | bytearray):
        parsed = _json_object(value)
        return None if parsed is None else _error_in(parsed)
    if not _has_fields(value):
        return _http_error(value)
    if _is_false(_field(value, "ok")):
        return _stated_failure(value)
    if _is_mcp_result(value):
        return _mcp_error(value)
    if _is_mcp_wrapper(value):
        error = _error_in(value["result"])
        return UnclearFailure(error) if isinstance(error, ToolError) else error
    return None


def _error_among_members(value: Any) -> BaseException | None:
    """The failure of a write that returned several outcomes, as `asyncio.gather(return_exceptions=True)` does.

    One step that failed says nothing of the others, so it is never known that the write did nothing. For a read, such
    a list is data: it may well be a list of failed checks.
    """
    if _has_fields(value) and _is_mcp_result(value):
        value = _structured_content(value)
    if _is_mcp_wrapper(value):
        value = value["result"]
    if isinstance(value, Mapping) and "ok" not in value:
        members = list(value.values())
        all_failed = False
    elif isinstance(value, list | tuple):
        members = list(value)
        all_failed = bool(members) and all(map(_error_in, members))
    else:
        return None
    for member in members:
        # A member that says `"ok": false` beside others that succeeded is data, since the model can read it.
        is_data = isinstance(member, str | bytes | bytearray) or _has_fields(member)
        if is_data and not all_failed:
            continue
        error = _error_in(member)
        if error is not None:
            return UnclearFailure(error) if isinstance(error, ToolError) else error
    return None


# A value that says `"ok": false`.


def _is_false(ok: Any) -> bool:
    """Whether it is Python's False, or numpy's, which a comparison of its values gives. The number 0 is neither."""
    return ok is False or (type(ok).__name__ in ("bool", "bool_") and not ok)


def _stated_failure(value: Any) -> ToolError | UnclearFailure:
    """The error for a value that says `"ok": false`. Its details may be nested or flat:

    {"ok": False, "error": {"code": "NO_STOCK", "message": "Sold out.", "retryable": True}}
    {"ok": False, "code": "NO_STOCK", "reason": "Sold out."}
    """
    error = _field(value, "error")
    details = error if _has_fields(error) and error != {} else value

    # Only strings are passed on. An exception in the place of a message could show the model private data.
    candidates = [error, *(_field(source, name) for source in (details, value) for name in _MESSAGE_FIELDS)]
    texts = [text for text in candidates if isinstance(text, str) and text]
    message = ": ".join(dict.fromkeys(texts)) or _NO_MESSAGE
    code = _field(details, "code")
    if not (isinstance(code, str | int) and code):
        code = "TOOL_FAILED"
    failure = ToolError(str(code), message, retryable=_field(details, "retryable") is True)
    return UnclearFailure(failure) if code in _CODES_OF_DOUBT else failure


def _json_object(text: str | bytes | bytearray) -> dict[str, Any] | None:
    """The object that a text holds as JSON, or None if it holds anything else."""
    if text.lstrip()[:1] not in ("{", b"{"):
        return None
    try:
        parsed: dict[str, Any] = json.loads(text)
    except ValueError:
        return None
    return parsed


# An HTTP response.


def _http_error(response: Any) -> BaseException | None:
    """None for a response that reports a success, and for any value that is not a response."""
    # A row of a database may have these names as columns, but a row is a sequence.
    if isinstance(response, Sequence) or _attribute(response, "headers") is None:
        return None
    statuses = [_attribute(response, "status_code"), _attribute(response, "status")]
    status = next((status for status in statuses if isinstance(status, int)), None)
    if status is None:
        return None
    bodies = [_attribute(response, name) for name in _BODY_ATTRIBUTES]
    body = next((body for body in bodies if isinstance(body, bytes)), b"")
    stated = _error_in(body)
    if 200 <= status < 300:  # Some services, such as Slack, refuse with a 200 whose body says `"ok": false`.
        return stated

    # Any other body stays private, since an error page can hold a stack trace.
    message = f"The service answered HTTP {status}."
    if status >= 500 or status == _REQUEST_TIMEOUT:
        return UnclearFailure(refusal("DEPENDENCY_FAILED", message))
    if isinstance(stated, UnclearFailure):
        return stated
    is_rate_limit = status == _TOO_MANY_REQUESTS
    failure = stated if isinstance(stated, ToolError) else ToolError("TOOL_FAILED", message, retryable=is_rate_limit)
    # After a redirect the status is that of a later request. A payment may lead to a receipt page that is not found.
    was_redirected = bool(_attribute(response, "history"))
    return failure if status in _REFUSING_STATUSES and not was_redirected else UnclearFailure(failure)


# The result of an MCP tool, as the SDK's object or as a mapping.


def _is_mcp_result(value: Any) -> bool:
    if not isinstance(_field(value, "content"), list):
        return False
    names = value if isinstance(value, Mapping) else getattr(type(value), "__pydantic_fields__", ())
    return bool(names) and _MCP_FIELDS.issuperset(names)


def _is_mcp_wrapper(value: Any) -> bool:
    """MCP's Python SDK sends a tool's value as `{"result": value}`, unless its type is one class of object."""
    return isinstance(value, Mapping) and len(value) == 1 and "result" in value


def _structured_content(result: Any) -> Any:
    content = _field(result, "structuredContent")
    return _field(result, "structured_content") if content is None else content


def mcp_texts(result: Any) -> list[str]:
    """The texts of an MCP result, without the copies of its structured content that servers are advised to add."""
    texts = [_field(block, "text") for block in _field(result, "content")]
    texts = [text for text in texts if isinstance(text, str)]
    structured = _structured_content(result)
    if structured is None:
        return texts
    inner = structured["result"] if _is_mcp_wrapper(structured) else structured
    items = inner if isinstance(inner, list) else []  # The SDK sends each item of a list as a text of its own.
    repeats = {_sorted_json(value) for value in (structured, inner, *items)}
    return [text for text in texts if text and repeats.isdisjoint(_json_forms(text))]


def _json_forms(text: str) -> list[str]:
    """What a text may stand for, in the form of `_sorted_json`: itself, or the value that it holds as JSON."""
    try:
        return [_sorted_json(text), _sorted_json(json.loads(text))]
    except (ValueError, RecursionError):
        return [_sorted_json(text)]


def _sorted_json(value: Any) -> str:
    """A text that is equal for equal JSON values. An object that is not JSON, and so may be private, becomes null."""
    with_text_keys = json.loads(json.dumps(value, skipkeys=True, default=lambda _: None))
    return json.dumps(with_text_keys, sort_keys=True, ensure_ascii=False)


def _mcp_error(result: Any) -> UnclearFailure | None:
    structured = _structured_content(result)
    texts = mcp_texts(result)
    stated = None
    reasons = []
    for part in (structured, *texts):
        failure = _failure_stated_in(part)
        stated = stated or failure
        if failure is not None:
            reasons.append(failure.message)
        elif isinstance(part, str):
            reasons.append(part)
        elif part is not None:
            reasons.append(_sorted_json(part))
    stated = stated or _failure_stated_in("\n".join(texts))  # One JSON object may be spread over several texts.

    is_error = _field(result, "isError") is True or _field(result, "is_error") is True
    if stated is None and not is_error:
        return None
    message = "\n".join(dict.fromkeys(reasons)) or _NO_MESSAGE
    if stated is None:
        return UnclearFailure(ToolError("TOOL_FAILED", message))
    return UnclearFailure(ToolError(stated.code, message, retryable=stated.retryable))


def _failure_stated_in(part: Any) -> ToolError | None:
    error = _error_in(part)
    if isinstance(error, UnclearFailure):
        return error.error
    return error if isinstance(error, ToolError) else None


# Reading a value of any class.


def _has_fields(value: Any) -> bool:
    """Whether it is a mapping, a pydantic model or a dataclass."""
    if isinstance(value, Mapping):
        return True
    cls = type(value)
    return bool(getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", None))


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else _attribute(value, name)


def _attribute(value: Any, name: str) -> Any:
    """An attribute, or None if it is missing or cannot be read.

    Reading one can raise, as on an ORM's row whose session has closed. The write's outcome must still be recorded.
    """
    try:
        return getattr(value, name, None)
    except Exception:
        return None
