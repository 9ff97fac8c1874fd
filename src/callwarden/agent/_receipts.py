"""The receipts of a run, and the plain statement that is made of them.

The statement is shown in place of a text that misreports what happened, and when a run ends with no text at all. It
has one line for each write, which is its receipt, and one for each read that failed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from callwarden.agent._outcomes import outcome_of
from callwarden.agent._state import RunState
from callwarden.claims._language import language_of
from callwarden.claims._words import words
from callwarden.runtime.receipts._receipt import Receipt
from callwarden.runtime.receipts._reference import find_record_id
from callwarden.runtime.receipts._writer import ReceiptWriter, own_operation_id
from callwarden.tools._calls import Result
from callwarden.tools._context import Caller

if TYPE_CHECKING:
    from callwarden.ledger._record import OperationRecord
    from callwarden.runtime._services import Services
    from callwarden.runtime._turn import Turn

_LANGUAGE_SAMPLE_LENGTH = 2000  # In characters.


@dataclass(kw_only=True)
class RunReceipts:
    """Makes the receipts of one run. `new_results` are those of the open turn, not yet in the journal."""

    services: Services
    caller: Caller
    deps: Any
    run_id: str
    _successes: dict[str, OperationRecord] = field(default_factory=dict)

    def note_successes(self, turn: Turn) -> None:
        """Keep the successes that a turn has just recorded, so that their receipts cost no read of the ledger."""
        for call in turn.log.calls if turn.log else ():
            if call.operation is not None and call.operation.state == "succeeded":
                self._successes[call.operation.id] = call.operation

    async def of_results(self, state: RunState, results: list[Result], *, reads_ledger: bool = True) -> list[Receipt]:
        if not any(result._write for result in results):
            return []
        writer = ReceiptWriter(
            services=self.services,
            caller=self.caller,
            locale=locale_of(state),
            deps=self.deps,
            run_id=self.run_id,
            operations=dict(self._successes),
            reads_ledger=reads_ledger,
        )
        return await writer.of_results(results)

    async def unless_all_succeeded(self, state: RunState, new_results: list[Result] | None = None) -> str | None:
        """The run's receipts as one text if any of its writes has not succeeded, and otherwise None."""
        results = _without_mended_refusals(state.own_results(new_results), state.unsettled(new_results))
        receipts = await self.of_results(state, results)
        if all(receipt.status == "succeeded" for receipt in receipts):
            return None
        return "\n".join(_lines_of(receipts))

    async def statement(self, state: RunState, new_results: list[Result] | None = None) -> str:
        """What was done, what failed and what is still open, in this run and left open by earlier ones."""
        unsettled = state.unsettled(new_results)
        results = _without_mended_refusals(state.known_results(new_results), unsettled)
        lines = _lines_of(await self.of_results(state, results))
        lines += dict.fromkeys(self._without_receipt(state, result) for result in unsettled if not result._write)
        return "\n".join(lines) or self.sentence("nothing", state)

    def sentence(self, name: str, state: RunState, **values: str) -> str:
        """One of the fixed sentences of receipts, in the run's language."""
        return self.services.receipt_words.sentence(name, locale_of(state), **values)

    def _without_receipt(self, state: RunState, result: Result) -> str:
        """The line for a read that failed, or for a call of a tool that does not exist."""
        if result.code == "UNKNOWN_TOOL":
            return self.sentence("failed", state, action=self.sentence("operation", state))
        arguments = outcome_of(result).arguments
        record_id = None if isinstance(arguments, str) else find_record_id(arguments)
        return self.sentence("unread", state, about=f" ({record_id})" if record_id else "")


def locale_of(state: RunState) -> str:
    """The locale that the run was given or, without one, the language of its text: English or French."""
    if state.locale is not None:
        return state.locale
    # The model's text may be as short as "OK", which shows no language, so the user's message is looked at too.
    prompt_texts = [message.text for message in state.translator.messages_in(state.prompt[-1:])]
    sample = "\n".join([state.last_reply.full_text, *prompt_texts])
    return language_of(words(sample[:_LANGUAGE_SAMPLE_LENGTH])).code


def _without_mended_refusals(results: list[Result], unsettled: list[Result]) -> list[Result]:
    """Leave out each call that was refused and then made again with success, as after a mistyped argument.

    Nothing was sent to the service for it, so there is nothing to tell the customer.
    """
    unsettled_ids = {id(result) for result in unsettled}
    return [
        result
        for result in results
        if result.status != "failed" or own_operation_id(result) is not None or id(result) in unsettled_ids
    ]


def _lines_of(receipts: Iterable[Receipt]) -> list[str]:
    """A failure that was repeated is told once. Two payments get two lines, even if those read alike."""
    lines: list[str] = []
    for receipt in receipts:
        if receipt.status != "failed" or receipt.text not in lines:
            lines.append(receipt.text)
    return lines
