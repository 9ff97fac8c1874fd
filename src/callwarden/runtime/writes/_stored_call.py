"""Reading an operation's stored arguments again, by its tool as that is declared today.

The ledger holds arguments as JSON, and handlers and callbacks take validated values. A deploy may also have changed the
tool since. The operation's fingerprint and resource are then those of the old declaration, and no new call would match
them. `as_declared_today` works out what they would be now, so that a hold follows its operation across the deploy.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from string import Formatter
from typing import Any

from callwarden.ledger._operation import caller_of
from callwarden.ledger._record import OperationRecord
from callwarden.runtime._services import Services
from callwarden.runtime.writes._decision import AsDeclaredToday
from callwarden.runtime.writes._identity import identities_of_key, key_fields
from callwarden.tools._context import Context
from callwarden.tools._errors import ToolError
from callwarden.tools._tool import Tool


def exact_arguments(tool: Tool, record: OperationRecord) -> dict[str, Any] | None:
    """The validated arguments that the operation was made with. None if the tool can no longer take exactly those."""
    readings: tuple[Callable[[], dict[str, Any]], ...] = (
        lambda: tool._validate(record.sent),
        # A default that varies, such as a random id, is only in the stored JSON.
        lambda: tool._restore(record.arguments),
        # A secret is masked in that JSON, so a call that has both needs both.
        lambda: tool._validate(sent_with(record, {})),
    )
    for read in readings:
        with contextlib.suppress(Exception):
            args = read()
            if tool._fingerprint(args) == record.fingerprint:
                return args
    return None


def sent_with(record: OperationRecord, changes: Mapping[str, Any]) -> str:
    """JSON text for the arguments as the model sent them, with the stored defaults filled in, and these changes."""
    sent = _with_stored_defaults(json.loads(record.sent.strip() or "{}"), record.arguments)
    return json.dumps({**sent, **changes}, default=str)


def _with_stored_defaults(sent: Any, stored: Any) -> Any:
    if isinstance(sent, dict) and isinstance(stored, dict):
        return stored | {name: _with_stored_defaults(value, stored.get(name)) for name, value in sent.items()}
    if isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
        return list(map(_with_stored_defaults, sent, stored))
    return stored if sent is None else sent


def arguments_for_callback(tool: Tool, record: OperationRecord) -> dict[str, Any]:
    """The validated values if they still fit the tool, and otherwise the JSON that was stored."""
    args = exact_arguments(tool, record)
    return dict(record.arguments) if args is None else args


def context_of(record: OperationRecord, deps: Any) -> Context[Any]:
    """The context for a callback about a stored operation. It has the stored caller, whoever asks."""
    return Context(
        caller=caller_of(record),
        deps=deps,
        tool=record.tool,
        call_id=record.call_ids[0],
        run_id=record.run_id,
        operation_id=record.id,
        attempt=max(len(record.attempts), 1),
    )


async def as_declared_today(services: Services, record: OperationRecord, deps: Any) -> AsDeclaredToday:
    tool = services.registry.get(record.tool)
    if tool is None:  # The tool is gone, or belongs to another application that shares the ledger.
        return AsDeclaredToday(record.fingerprint, record.identity, record.resource)

    validated = _arguments_today(tool, record)
    args = record.arguments if validated is None else validated
    ctx = context_of(record, deps)
    fingerprint = None if validated is None else tool._fingerprint(validated)

    # A key that a callback gives may depend on the clock, so only a key of fields is worked out again.
    identity = None
    if tool._key is not None and key_fields(tool) and _has_fields(args, key_fields(tool)):
        identity = identities_of_key(tool, record.tenant, tool._key(ctx, args))[0]

    template = tool._options.get("resource")
    if isinstance(template, str) and not _has_fields(args, _fields_of(template)):
        # A parameter was renamed. If the stored resource still has the template's form, the record kept its name.
        has_same_form = record.resource is not None and _has_form(record.resource, template)
        return AsDeclaredToday(fingerprint, identity, record.resource, resource_is_known=has_same_form)
    try:
        return AsDeclaredToday(fingerprint, identity, await services.resource_of(tool, ctx, args))
    except ToolError:
        return AsDeclaredToday(fingerprint, identity, record.resource, resource_is_known=False)


def _arguments_today(tool: Tool, record: OperationRecord) -> dict[str, Any] | None:
    """The validated arguments that the same call would have today. None if that cannot be told."""
    parameters = tool._declared.get("properties") or record.arguments  # A tool may take any keys at all.
    kept = {name: value for name, value in record.arguments.items() if name in parameters}
    has_lost_some = len(kept) < len(record.arguments)
    if has_lost_some and len(kept) < len(parameters):
        return None  # One parameter went and another came, so it may have been renamed.
    # What the model sent has its secrets, and what was stored has the defaults of the time.
    readings: list[str | dict[str, Any]] = [kept] if has_lost_some else [record.sent, kept]
    for arguments in readings:
        with contextlib.suppress(Exception):
            validated = tool._validate(arguments)
            return validated if has_lost_some else exact_arguments(tool, record) or validated
    return None


def _fields_of(template: str) -> list[str]:
    return [field for _, field, _, _ in Formatter().parse(template) if field]


def _has_fields(args: Mapping[str, Any], fields: Iterable[str]) -> bool:
    return all(field in args or field.partition(".")[0] in args for field in fields)


def _has_form(resource: str, template: str) -> bool:
    pieces = [re.escape(text) + ("" if field is None else ".*") for text, field, _, _ in Formatter().parse(template)]
    return re.fullmatch("".join(pieces), resource, re.DOTALL) is not None
