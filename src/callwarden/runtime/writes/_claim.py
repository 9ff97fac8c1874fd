"""The one transaction in which a call is decided: lock, read the related operations, decide, and store the verdict.

Calls that could be related, or that count towards one total, share a lock. So they are decided one after another,
and each sees what the one before it stored. The lock ends with the transaction, before any handler runs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from callwarden.ledger import _record
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._related import Related, Search
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger._totals import Share
from callwarden.ledger.sql._group import Grouping
from callwarden.runtime.writes._decision import WriteCall, decide
from callwarden.runtime.writes._identity import forms_of
from callwarden.runtime.writes._results import WITHDRAWN
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.runtime.writes._verdicts import (
    AnswerWith,
    AskTool,
    LimitExceeded,
    RequestApproval,
    Reread,
    Start,
    StaysBehind,
    Verdict,
    Withdraw,
)
from callwarden.tools import _envelope

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction


class Claim:
    """One try. Call it with a transaction. The verdict that it gives holds the operation as it was stored."""

    def __init__(self, call: WriteCall, search: Search, log: TurnLog, *, lease: float, timeout: float) -> None:
        self._call = call
        self._search = search
        self._log = log
        self._lease = lease
        self._timeout = timeout
        self._shares = [share for share in call.shares if isinstance(share, Share)]
        self._locks = search.locks + [share.total for share in self._shares]
        # `cancel` locks the run, so a claim is either committed before it or sees that the run is cancelled.
        self._shared_locks = [search.digests.run]

    def grouping(self) -> Grouping:
        """Its locks and its first query, for a ledger that runs several claims in one transaction."""
        return Grouping("claims", self._prefetch, self._locks, self._shared_locks)

    def _prefetch(self, tx: Transaction) -> None:
        tx.related.prefetch(self._search, self._log.seen)

    def __call__(self, tx: Transaction) -> Verdict:
        tx.lock(self._locks, shared=self._shared_locks)
        while True:
            related = tx.related.read(self._search, self._log.seen)
            related.totals = tx.totals.read(self._shares, related.now)
            verdict = decide(self._call, self._log.seen, related)
            if not isinstance(verdict, Withdraw):
                break
            output = _envelope.failure(WITHDRAWN[verdict.reason])
            tx.operations.save(_record.withdraw(verdict.operation, related.now, output=output), related.now)

        stored = self._carry_out(tx, related, verdict)
        if records_turn(verdict):
            self._log.record_in(tx)
            self._remember_under_key(tx, related, stored)
        return stored

    def _carry_out(self, tx: Transaction, related: Related, verdict: Verdict) -> Verdict:
        shares = self._shares
        match verdict:
            case Start(operation):
                started = _record.start(operation, related.now, lease=self._lease, timeout=self._timeout)
                started = started.replace(rank=related.last_rank + 1, has_shares=bool(shares))
                for share in shares:
                    tx.totals.take(share, related.totals[share.total], started.id, self._search.digests, related.now)
                return Start(self._store(tx, related, started, changed=True))
            case LimitExceeded(share, total):
                tx.totals.keep_window(share, total)
            case RequestApproval(operation, preview):
                request = _record.request_approval(operation, related.now, preview, shares)
                return RequestApproval(self._store(tx, related, request, changed=True), preview)
            case AnswerWith(operation, for_whole_run):
                if for_whole_run:
                    self._link(tx, self._search.name_in_run, "", operation, instead_of=related.remembered_by_run)
                return AnswerWith(self._store(tx, related, operation, changed=False), for_whole_run)
        return verdict

    def _remember_under_key(self, tx: Transaction, related: Related, verdict: Verdict) -> None:
        """Once a call under a key has had to wait, it and every later one is kept, whatever becomes of them."""
        name = self._search.name_under_key
        if name is None or related.recalled is not None:
            return
        if isinstance(verdict, StaysBehind) and verdict.request_id is not None:
            operation_id = verdict.request_id
        elif isinstance(verdict, RequestApproval | AnswerWith) and verdict.operation.state in UNSTARTED:
            operation_id = verdict.operation.id
        elif related.under_key is not None:
            operation_id = related.under_key.operation_id
        else:
            return
        forms, run = forms_of(self._call.draft), self._search.digests.run
        tx.keyed_calls.add(name, forms=forms, run=run, turn_id=self._log.turn_id, operation_id=operation_id)

    def _store(
        self, tx: Transaction, related: Related, operation: OperationRecord, *, changed: bool
    ) -> OperationRecord:
        """Store the operation as the one that answers this call, now and whenever its turn is executed again."""
        draft = self._call.draft
        [call_id] = draft.call_ids
        if operation.id == draft.id:
            operation = tx.operations.add(operation, related.now, self._search.digests)
        elif call_id not in operation.call_ids:
            operation = tx.operations.save(operation.replace(call_ids=(*operation.call_ids, call_id)), related.now)
        elif changed:
            operation = tx.operations.save(operation, related.now)
        self._link(tx, self._search.call_name, self._search.reply, operation, instead_of=related.recalled)
        return operation

    def _link(
        self, tx: Transaction, name: str, reply: str, operation: OperationRecord, *, instead_of: OperationRecord | None
    ) -> None:
        if instead_of is not None and instead_of.id == operation.id:
            return
        if instead_of is not None:
            tx.turns.unlink(name, reply=reply)
        run, turn = self._search.digests.run, self._log.seen.turn
        tx.turns.link(name, operation.id, reply=reply, run=run, turn=turn, position=self._call.position)


def records_turn(verdict: Verdict) -> bool:
    """Whether the turn's record is stored with this verdict. These two are followed at once by another claim."""
    return not isinstance(verdict, AskTool | Reread)
