"""A turn's dealings with the ledger: what it had seen when it arrived, and what its results reported.

Neither costs an ordinary write a commit. What the turn had seen is stored with the first claim, and its reports with
the last outcome. Only a turn that has no such transaction at the right time makes one of its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from callwarden.ledger._digests import conversation_digest, digest, owner_digest, run_digest, tenant_digest
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._future import Future
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._threads import wait_even_if_cancelled
from callwarden.ledger._turns import Report, Seen, TurnAddress
from callwarden.ledger.sql._group import Grouping
from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._events import logger
from callwarden.runtime._turn import ActiveCall, Turn
from callwarden.runtime.writes._history import (
    History,
    McpClient,
    ShownOperations,
    digests_of_new_results,
    reports_in,
    times_refused,
)
from callwarden.runtime.writes._identity import call_name, normal_arguments
from callwarden.wire._history import PastResult

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._turn_store import Arrival

# Seconds for which a turn may go unrecorded while a read or a callback delays its first claim. If its worker dies in
# that time, the turn counts as arriving when it is delivered again, as if the first delivery had been lost.
RECORD_WITHIN = 0.1

_ANY_SUCCESS = '{"ok":true}'  # A success is recognized by its call, so its data is not needed.


class TurnLog:
    """One delivery of one turn."""

    seen: Seen
    """Set by `arrive`."""

    def __init__(self, ledger: Ledger, turn: Turn) -> None:
        assert turn.run_id is not None
        self._ledger, self._turn = ledger, turn
        tenant, user = turn.caller.tenant, turn.caller.user
        run = run_digest(tenant, user, turn.run_id)
        self._arguments = [normal_arguments(call.arguments) for call in turn.calls]
        self.call_names = [self._name_of(run, position) for position in range(len(turn.calls))]
        from_mcp = isinstance(turn.knowledge, McpClient)
        self._address = TurnAddress(
            name=digest("turn", *self.call_names),
            reply=turn.reply,
            tenant=tenant_digest(tenant),
            owner=owner_digest(tenant, user),
            run=run,
            conversation=None if from_mcp else conversation_digest(tenant, user, turn.conversation_id),
        )
        self.recalled: dict[str, OperationRecord] = {}
        """By the name of the call, the operations from an earlier execution of this turn."""
        self.calls: Sequence[ActiveCall] = ()
        self.claims_under_way = 0
        self._has_arrived = False
        self._is_recorded = from_mcp  # An MCP call is never delivered again.
        self._is_cancelled = False
        self._reported: list[Report] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def _name_of(self, run: str, position: int) -> str:
        """The name by which a call is recalled. Each refusal of it in the history makes it a new call."""
        turn, call = self._turn, self._turn.calls[position]
        name = call_name(run, turn.key, position, call.name, self._arguments[position])
        # An adapter counts the uses of a call id itself, and has put that count in the turn's key.
        if isinstance(turn.knowledge, History) and turn.group is None:
            refusals = times_refused(call, turn.knowledge)
            if refusals:
                return digest("call made again", name, refusals)
        return name

    @property
    def turn_id(self) -> str:
        """The id under which the turn is recorded. `seen.turn` may be that of a group of turns instead."""
        return self._address.id

    # Arriving.

    async def arrive(self) -> None:
        """Recall the turn's operations, and find out what it had seen. Raises `LedgerError`."""
        if self._has_arrived:
            return
        grouping = Grouping("arrivals", prefetch=self._prefetch_arrival)
        lookup = self._ledger.submit(self._read_arrival, write=False, grouping=grouping)
        # Even a cancelled call must not be told that it did nothing, if it ran before.
        await wait_even_if_cancelled(lookup)
        lookup.result()

    def arrive_and_record_in(self, tx: Transaction) -> None:
        """For the agent, which records a turn in the transaction that stores the model's reply."""
        self._read_arrival(tx)
        tx.turns.record(self._address, self.seen)
        self._is_recorded = True

    def _prefetch_arrival(self, tx: Transaction) -> None:
        tx.turns.prefetch_arrival(self._address, self.call_names)

    def _read_arrival(self, tx: Transaction) -> None:
        arrival = tx.turns.arrival(self._address, self.call_names)
        self.recalled = arrival.recalled
        seen_before = arrival.recorded or self._seen_when_paused(tx, arrival)
        self.seen = seen_before or self._seen_now(tx, arrival)
        if seen_before is not None and self._has_forgotten(tx, arrival, seen_before):
            self.seen = dataclasses.replace(seen_before, was_forgotten=True)
        self._is_recorded |= self.seen is arrival.recorded  # One that has just been marked must be stored again.
        self._has_arrived = True

    def _has_forgotten(self, tx: Transaction, arrival: Arrival, seen_before: Seen) -> bool:
        """Whether the history now shows less than the turn had seen.

        A run that starts again with an empty history may write the very same turn, which then looks like a redelivery.
        """
        had_seen_anything = seen_before.operations or seen_before.reports_through
        # An adapter's history may be short only because its framework hides a resumed run's results from it.
        is_own_loops_history = isinstance(self._turn.knowledge, History) and self._turn.group is None
        if seen_before.was_forgotten or not had_seen_anything or not is_own_loops_history:
            return False
        now = self._seen_now(tx, arrival)
        return not seen_before.operations <= now.operations or seen_before.reports_through > now.reports_through

    def _seen_when_paused(self, tx: Transaction, arrival: Arrival) -> Seen | None:
        """A paused turn whose history has gained the refusal of one of its calls looks new. Its request is not."""
        return None if arrival.paused_as is None else tx.turns.seen_by_turn(arrival.paused_as)

    def _seen_now(self, tx: Transaction, arrival: Arrival) -> Seen:
        """What a turn has seen if this is its first arrival."""
        knowledge = self._turn.knowledge
        turn = self._turn.group or self._address.id
        if knowledge is None and arrival.recalled:
            # It arrived before, under format 1, and so has seen none of the reports that have been stored since.
            return Seen(turn=turn, arrived_at=0, last_report=0)
        operations: frozenset[str] = frozenset()
        reports_through = 0
        if knowledge is None:
            reports_through = arrival.last_report_here
        elif isinstance(knowledge, ShownOperations):
            operations = knowledge.ids
        elif isinstance(knowledge, History) and arrival.last_report_here:
            operations, reports_through = self._shown_by(tx, knowledge)
        return Seen(
            turn=turn,
            arrived_at=arrival.now,
            last_report=arrival.last_report,
            operations=operations,
            reports_through=reports_through,
        )

    def _shown_by(self, tx: Transaction, history: History) -> tuple[frozenset[str], int]:
        """The successes that a history shows, and the number of the report up to which it has seen them all."""
        reports = tx.turns.reports_to(self._address)
        in_history = reports_in(history, reports)
        assumed = [] if history.covers_earlier_runs else [each for each in reports if each.run != self._address.run]
        operations = frozenset(each.operation_id for each in (*in_history, *assumed) if each.operation_id)
        has_gaps = any(each.operation_id and each.operation_id not in operations for each in reports)
        if not (in_history and has_gaps):
            return operations, 0
        # The history may have been trimmed. Whoever sees a turn's result has seen all that that turn had seen.
        # If several turns gave a result that looks like this one, we only know what all of them had seen.
        last_result = in_history[-1].result
        authors = {(each.turn_name, each.turn_reply) for each in in_history if each.result == last_result}
        stored = [tx.turns.seen_by(*author) for author in authors]
        known = [seen for seen in stored if seen is not None and not seen.was_forgotten]
        if len(known) < len(authors):
            return operations, 0
        seen_by_all = frozenset.intersection(*(seen.operations for seen in known))
        return operations | seen_by_all, min(seen.reports_through for seen in known)

    # Recording what it had seen.

    def record_in(self, tx: Transaction) -> None:
        """Call `mark_recorded` once this transaction has been committed."""
        if not self._is_recorded:
            tx.turns.record(self._address, self.seen)

    def mark_recorded(self) -> None:
        self._is_recorded = True

    def record_soon(self) -> None:
        """See to it that the turn is recorded within `RECORD_WITHIN`, even if no call gets as far as a claim."""
        if not self._is_recorded:
            self._timer = asyncio.get_running_loop().call_later(RECORD_WITHIN, self._record_unless_claiming)

    def _record_unless_claiming(self) -> None:
        if self.claims_under_way:
            self.record_soon()
        elif not self._is_recorded:
            self._ledger.submit(self.record_in).add_done_callback(self._mark_recorded_if_committed)

    def _mark_recorded_if_committed(self, commit: Future[None]) -> None:
        if commit.exception() is None:
            self.mark_recorded()

    # Finishing.

    def reports_to_go_with(self, last: ActiveCall) -> Callable[[Transaction, OperationRecord], None] | None:
        """If this call's success will finish the turn, a function that stores the reports with that success."""
        others_are_over = all(call.result is not None for call in self.calls if call is not last)
        if not others_are_over or self._turn.reports_later:
            return None

        def store(tx: Transaction, succeeded: OperationRecord) -> None:
            if not self._is_cancelled:
                self._reported = self._reports(about_to_succeed=(last, succeeded))
                tx.turns.report(self._address, self._reported)

        return store

    def forget_reports(self) -> None:
        """The transaction that was to carry the reports has failed, or has been tried again without them."""
        self._reported = None

    def report_in(self, tx: Transaction) -> None:
        """For the agent, which reports a turn in the transaction that stores its results."""
        tx.turns.report(self._address, self._reports())

    def report_news_in(self, operation_ids: Sequence[str], tx: Transaction) -> None:
        """For the agent: a completed run has shown its model these successes, in results that it brought up to date."""
        tx.turns.report(self._address, [Report("", each, ends_doubt=True) for each in operation_ids])

    async def finish(self) -> None:
        """Store whatever has not gone with another commit. The results are about to be returned."""
        self._stop_timer()
        is_due = self._reported is None and not self._turn.reports_later and not self._turn.prepare_only
        reports = self._reports() if is_due else []
        if self._is_recorded and not reports:
            return
        if reports:
            self._reported = reports

        def store(tx: Transaction) -> None:
            self.record_in(tx)
            tx.turns.report(self._address, reports)

        await self._commit(store)

    async def cancel(self) -> None:
        """The results will not be returned, so they have shown the model nothing."""
        self._stop_timer()
        self._is_cancelled = True
        reported = self._reported or []
        if not self._has_arrived or (self._is_recorded and not reported):
            return

        def store(tx: Transaction) -> None:
            self.record_in(tx)
            tx.turns.retract(self._address, reported)

        with contextlib.suppress(asyncio.CancelledError):  # The caller passes the first cancellation on.
            await self._commit(store)

    async def _commit(self, work: Callable[[Transaction], None]) -> None:
        try:
            await self._ledger.write(work)
            self.mark_recorded()
        except LedgerError as error:  # The results are true all the same. A lost report costs one refusal.
            logger.error("%s", error)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _reports(self, about_to_succeed: tuple[ActiveCall, OperationRecord] | None = None) -> list[Report]:
        results: list[PastResult] = []
        shown: list[Sequence[OperationRecord]] = []
        for call in self.calls:
            if about_to_succeed is not None and call is about_to_succeed[0]:
                output, successes = _ANY_SUCCESS, [about_to_succeed[1]]
            elif call.result is not None and call.is_write and call.result.status != "awaiting_approval":
                output, successes = call.result.output, [] if call.may_go_unread else list(call.shows)
            else:
                continue
            arguments = self._arguments[call.position]
            results.append(PastResult(call_id=call.proposed.id, output=output, arguments=arguments))
            shown.append(successes)

        knowledge = self._turn.knowledge
        history = knowledge.results if isinstance(knowledge, History) else ()
        reports = []
        for result, operations in zip(digests_of_new_results(history, results), shown, strict=True):
            reports += [Report(result, each.id, ends_doubt=each.unreported) for each in operations]
            # A trimmed history may keep this result alone. It must then lead to what this turn had seen, even if that
            # is nothing, and not to what another turn with a result like it had seen.
            if not operations and isinstance(knowledge, History):
                reports.append(Report(result, None))
        if isinstance(knowledge, McpClient):  # It has no later turn that could have seen them.
            return [report for report in reports if report.ends_doubt]
        return reports
