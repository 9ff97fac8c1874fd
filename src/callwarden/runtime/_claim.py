"""The one transaction in which a call finds its operation, or makes one, or learns what stands in its way."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from callwarden.ledger import _record
from callwarden.ledger._admission import Surroundings, Verdict, admit, already_done
from callwarden.ledger._marks import Links, Marks
from callwarden.ledger._record import Record
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._answers import NEEDLESS, OUTDATED
from callwarden.runtime._turn import Precedent
from callwarden.tools import _envelope

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction


class Approval(NamedTuple):
    needed: bool
    preview: str = ""


@dataclass(kw_only=True)
class Claim:
    draft: Record
    marks: Marks
    links: Links
    heard: Container[str]
    lease: float
    timeout: float
    precedent: Precedent | None
    approval: Approval | None
    """None until the tool's callbacks have been asked, which is done only for an operation that would be new."""
    may_start: bool = True

    def __call__(self, tx: Transaction) -> Verdict:
        """Gives `start` once the intent is written, and `new` only when it needs to know about approval first."""
        store = tx.operations
        near = store.surroundings(self.draft, self.marks, self.links)
        near.in_way = [other for other in near.in_way if other.id not in self.heard]
        self._withdraw_outdated(tx, near)
        kind, record = verdict = admit(self.draft, near)
        if kind == "new" and self.precedent and (earlier := self.precedent(tx, self.draft)):
            kind, record = verdict = already_done(self.draft, earlier, near)
        if kind == "own" and self._is_from_afar(record, near) and store.written_since(record):
            kind, record = verdict = Verdict("stale", record)
        if kind in ("held", "done", "clash", "stale") and record.same_user(self.draft):
            # If this turn is executed again, after another result has told the user, the call must still not run.
            if record.state == "unknown" or record.untold:
                store.link(self.links.held, record, reply=self.links.reply, instead_of=near.held)
            return verdict
        if kind == "new" and self.approval is not None and self.approval.needed:
            kind, record = "own", _record.prepare(record, near.now, self.approval.preview)
        elif kind == "start" or (kind == "new" and self.approval is not None):
            if not self.may_start:
                return Verdict("ready", record)
            record = _record.start(record, near.now, lease=self.lease, timeout=self.timeout)
            kind, record = "start", record.but(rank=near.last_rank + 1)
        elif kind != "own":
            return verdict
        return Verdict(kind, self._adopt(tx, near, record, changed=record is not verdict.record))

    def _is_from_afar(self, record: Record, near: Surroundings) -> bool:
        """Whether a setter of another run would be replayed, with no resource whose ranks show the later writes."""
        unranked = self.draft.identity is None and record.resource is None and record.run_id != self.draft.run_id
        return unranked and record is not near.own

    def _withdraw_outdated(self, tx: Transaction, near: Surroundings) -> None:
        """An approval covers one version's exact arguments. One that cannot be used must not keep its key."""
        for record in {r.id: r for r in (near.own, near.same) if r is not None and r.state in UNSTARTED}.values():
            reshaped = record is near.own and record.fingerprint != self.draft.fingerprint
            moved = record.same_call(self.draft) and record.resource != self.draft.resource
            if record.version != self.draft.version or reshaped or moved:
                withdrawn = tx.operations.save(_record.withdraw(record, _envelope.failure(OUTDATED)), near.now)
                near.own = withdrawn if near.own is record else near.own
                near.same = None if near.same is record else near.same

    def _adopt(self, tx: Transaction, near: Surroundings, record: Record, *, changed: bool) -> Record:
        """Store the operation as this call's own."""
        store = tx.operations
        if record.seq is None:
            record = store.add(record, near.now, self.marks)
        elif self.draft.call_ids[0] not in record.call_ids:
            record = store.save(record.but(call_ids=record.call_ids + self.draft.call_ids), near.now)
        elif changed:
            record = store.save(record, near.now)
        if near.own is not None and near.own.id != record.id and near.own.state in UNSTARTED:
            # An equal call's success answers for it, so its own approval must never be used.
            store.save(_record.withdraw(near.own, _envelope.failure(NEEDLESS)), near.now)
        store.link(self.links.own, record, reply=self.links.reply, instead_of=near.own)
        lifted = record.untold or (near.held is not None and near.held.id == record.id)
        if record.state in UNSTARTED or (lifted and record.state == "succeeded"):
            store.link(self.links.asked, record, instead_of=near.asked)
        return record
