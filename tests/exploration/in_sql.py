"""Storing a ledger of the search in a real database, to read it back with the query of `ledger/sql/_related.py`."""

from callwarden.ledger._digests import conversation_digest, digests_of, run_digest
from callwarden.ledger._related import Search
from callwarden.ledger._turns import Report, TurnAddress
from exploration.ledger import draft_of, name_in_run, name_under_key, turn_name


class _RollBack(Exception):
    """Carries what was read out of the transaction, and leaves the database empty for the next ledger."""


def read_related(database, world, ledger, proposal):
    draft = draft_of(world, proposal)
    search = Search(
        digests=digests_of(draft),
        identities=[] if draft.identity is None else [draft.identity],
        key_fields=(),
        declarations=draft.declarations,
        reply="",
        call_name=turn_name(proposal),
        name_in_run=name_in_run(proposal),
        name_if_held_in_format_1="none",
        name_under_key=name_under_key(world, proposal),
        is_setter_without_resource=False,
        is_from_mcp=False,
    )

    def work(tx):
        _store(tx, ledger)
        raise _RollBack(tx.related.read(search, ledger.seen_by(proposal)))

    try:
        database.run(work, write=True)
    except _RollBack as rolled_back:
        return rolled_back.args[0]


def _store(tx, ledger):
    for operation in ledger.operations:
        # The real store works out `first_report` itself, from the reports below.
        tx.operations.add(operation.replace(unreported=operation.succeeded_after_doubt), operation.created)
    for link in ledger.links:
        tx.turns.link(link.name, link.operation, reply="", run="", turn=link.turn, position=0)
    runs = {turn: run_digest("acme", "ana", run_id) for turn, run_id in ledger.runs}
    for seen in ledger.arrivals:
        address = TurnAddress(seen.turn, reply="", tenant="", owner="", run=runs[seen.turn], conversation=None)
        tx.turns.record(address, seen)
    for call in ledger.keyed_calls:
        run = runs[call.turn]
        tx.keyed_calls.add(call.name, forms=call.forms, run=run, turn_id=call.turn, operation_id=call.operation)
    for number, report in enumerate(ledger.reports, 1):
        operation = ledger.get(report.operation)
        conversation = conversation_digest(operation.tenant, operation.user, f"conversation {report.conversation}")
        address = TurnAddress(f"report {number}", reply="", tenant="", owner="", run="", conversation=conversation)
        tx.turns.report(address, [Report("result", operation.id, ends_doubt=True)])
