"""Makes receipts: reads the operations from the ledger, and asks each tool for the name of its action.

A receipt never fails. If a template cannot be filled in, or a callback raises or hangs, the fault is logged and the
action is called "The operation".
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from callwarden.ledger._errors import LedgerError
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import SUCCESSES
from callwarden.runtime._events import logger
from callwarden.runtime._services import Services
from callwarden.runtime.receipts._receipt import (
    Receipt,
    Standing,
    receipt_text,
    standing_of_operation,
    standing_of_result,
)
from callwarden.runtime.receipts._reference import find_record_id, find_reference
from callwarden.runtime.receipts._values import Values, as_one_line, fill
from callwarden.runtime.writes._stored_call import arguments_for_callback, context_of
from callwarden.tools._calls import Result
from callwarden.tools._context import Caller, Context
from callwarden.tools._hide import hide
from callwarden.tools._receipt_options import locale_fallbacks, normalize_locale
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

T = TypeVar("T")

_LONGEST_ACTION = 500  # Characters of what a callback returns.

# These refusals come before validation, or are its failure. Such a call's arguments may be anything.
_BEFORE_VALIDATION = ("UNKNOWN_TOOL", "TOOL_NOT_ALLOWED", "UNSUPPORTED_VERSION", "INVALID_ARGUMENTS")


@dataclass(kw_only=True)
class ReceiptWriter:
    """Writes the receipts of one caller's writes, in one language."""

    services: Services
    caller: Caller
    locale: str
    """A normalized locale."""
    deps: Any = None
    run_id: str | None = None
    operations: dict[str, OperationRecord] = field(default_factory=dict)
    """By id, the operations that have been read. Any that a result names and that is missing here is read."""
    reads_ledger: bool = True
    """False once the ledger has failed. A write is then described by its result, which came from the ledger too."""
    _shows_tool_names: bool = False
    """Whether a receipt whose tool declares no words for its action gives the tool's name."""

    async def of_results(self, results: Iterable[Result], *, more: Sequence[OperationRecord] = ()) -> list[Receipt]:
        """One receipt for each write among these results, in their order, after one for each operation in `more`."""
        writes = [result for result in results if result._write]
        self.operations.update((operation.id, operation) for operation in more)
        await self._read_operations({result.operation_id for result in writes if result.operation_id})
        # Two receipts that both said "The operation (O-1)" could not be told apart.
        tools = {result.tool for result in writes} | {operation.tool for operation in more}
        self._shows_tool_names = sum(not self._declares_receipt(name) for name in tools) > 1

        # A write can have several results, as when it is replayed. The latest says whether its data may be shown.
        # A result without an operation is kept under its position, so that it replaces no other.
        latest = {own_operation_id(result) or position: result for position, result in enumerate(writes)}
        listed = {*latest, *(operation.id for operation in more)}
        receipts = [await self.of_operation(operation) for operation in more if operation.id not in latest]
        for result in latest.values():
            operation = self.operations.get(own_operation_id(result) or "")
            if operation is None:
                receipts.append(await self._without_operation(result, listed=listed))
            else:
                receipts.append(await self.of_operation(operation, shows_data=not _withholds_data(result)))
        return receipts

    async def of_operation(self, operation: OperationRecord, *, shows_data: bool = True) -> Receipt:
        """Without `shows_data`, the receipt quotes nothing from the operation's result, not even its reference."""
        tool = self.services.registry.get(operation.tool)
        hidden = (*operation.hide, *(tool._hide if tool else ()))
        data = None
        if shows_data and operation.state in SUCCESSES and operation.output is not None:
            data = hide(json.loads(operation.output).get("data"), hidden)

        action = None
        if tool is not None and tool._receipt is not None:
            values = Values(arguments_for_callback(tool, operation), data, hidden)
            action = await self._declared_action(tool, values, context_of(operation, self.deps))
        action = action or self._plain_action(tool, hide(operation.arguments, hidden))
        reference = find_reference(data, operation.tool, operation.arguments)
        return self._receipt(operation.id, action, standing_of_operation(operation), reference)

    async def _without_operation(self, result: Result, *, listed: set[str | int]) -> Receipt:
        """The receipt of a call that has no stored operation. `listed` has the ids of those with their own receipt."""
        tool = self.services.registry.get(result.tool)
        arguments = None if tool is None else _validated_arguments(tool, result)
        hidden = tool._hide if tool else ()
        data = hide(result._envelope.get("data"), hidden) if result.status in SUCCESSES else None
        action = None
        if tool is not None:
            # A callback may look the record up, so it is not asked about one that this caller may not touch.
            may_ask = arguments is not None and result.code != "FORBIDDEN"
            ctx = Context(
                caller=self.caller, deps=self.deps, tool=tool.name, call_id=result.call_id, run_id=self.run_id
            )
            values = Values(arguments or {}, data, hidden)
            action = await self._declared_action(tool, values, ctx if may_ask else None)
        action = action or self._plain_action(tool, hide(arguments or {}, hidden))
        standing = standing_of_result(result)
        reference = find_reference(data, result.tool, arguments or {})
        receipt = self._receipt(own_operation_id(result), action, standing, reference)

        # The customer may never have heard of the earlier write that this one would have repeated.
        earlier = self.operations.get(result.operation_id or "")
        may_see_earlier = standing.sentence == "not_repeated" and "tool" in result._envelope["error"]["earlier"]
        if earlier is None or earlier.id in listed or not may_see_earlier:
            return receipt
        earlier_receipt = await self.of_operation(earlier)
        text = f"{receipt.text} {earlier_receipt.text}"
        return Receipt(operation_id=None, status=receipt.status, text=text)

    def _receipt(self, operation_id: str | None, action: str, standing: Standing, reference: str | None) -> Receipt:
        words = self.services.receipt_words
        text = receipt_text(words, self.locale, action=action, standing=standing, reference=reference)
        return Receipt(operation_id=operation_id, status=standing.status, text=text)

    async def _read_operations(self, ids: set[str]) -> None:
        missing = ids - self.operations.keys()
        if not missing or self.services.ledger is None or not self.reads_ledger:
            return

        def read(tx: Transaction) -> list[OperationRecord]:
            found = []
            for operation_id in missing:
                with contextlib.suppress(LookupError):  # It has been pruned, and its result is all that is left.
                    operation, _ = tx.operations.get(operation_id, tenant=self.caller.tenant)
                    found.append(operation)
            return found

        try:
            operations = await self.services.ledger.read(read)
        except LedgerError as error:
            logger.error("%s", error)
            return
        self.operations.update((each.id, each) for each in operations if each.user == self.caller.user)

    # The name of the action

    def _declares_receipt(self, name: str) -> bool:
        tool = self.services.registry.get(name)
        return tool is not None and tool._receipt is not None

    async def _declared_action(self, tool: Tool, values: Values, ctx: Context[Any] | None) -> str | None:
        """What the tool's `receipt` calls the action, if it has one that works. Without `ctx`, no callback runs."""
        receipt = tool._receipt
        try:
            if isinstance(receipt, dict):
                return fill(_for_locale(receipt, self.locale), values, self.locale)
            if receipt is None or ctx is None:
                return None
            answer = await self.services.ask("receipt", receipt, tool, ctx, values.arguments)
            return None if answer.error is not None else self._returned_action(answer.value)
        except Exception as error:
            self.services.reporter.crashed(f"receipt of {tool.name}", error)
            return None

    def _returned_action(self, returned: Any) -> str:
        if isinstance(returned, Mapping):
            returned = _for_locale({normalize_locale(key): text for key, text in returned.items()}, self.locale)
        if not isinstance(returned, str):
            raise TypeError("A receipt callback returns text, or a mapping of languages to text.")
        return as_one_line(returned, _LONGEST_ACTION)

    def _plain_action(self, tool: Tool | None, arguments: Mapping[str, Any]) -> str:
        """As in "The operation (O-1)". A noun guessed from the tool's name could be ungrammatical, or wrong."""
        operation = self.services.receipt_words.sentence("operation", self.locale)
        details = [tool.name if tool and self._shows_tool_names else None, find_record_id(arguments)]
        in_brackets = ", ".join(filter(None, details))
        return f"{operation} ({in_brackets})" if in_brackets else operation


def own_operation_id(result: Result) -> str | None:
    """The id of the call's own operation. A refusal that shows an earlier success carries that one's id instead."""
    is_refusal = result.status == "failed" and bool(result._shows)
    return None if is_refusal else result.operation_id


def _withholds_data(result: Result) -> bool:
    """A caller who is no longer authorized gets a success without its data."""
    return result.status in SUCCESSES and '"data":null' in result.output and result._envelope["data"] is None


def _validated_arguments(tool: Tool, result: Result) -> dict[str, Any] | None:
    """The call's arguments, with an approver's changes, or None if they are not valid."""
    if result.code in _BEFORE_VALIDATION:
        return None
    try:
        return {**tool._validate(result._sent), **result._envelope.get("edited", {})}
    except Exception:  # Any other refusal that came before validation, such as one for too many calls, ends here.
        return None


def _for_locale(options: Mapping[str, T], locale: str) -> T:
    """The option for this locale or one that it falls back to, and otherwise the first that was declared."""
    for candidate in locale_fallbacks(locale):
        if candidate in options:
            return options[candidate]
    return next(iter(options.values()))
