"""Storing a ledger of the search in a real database, to read it back with the query of `ledger/sql/_related.py`."""

from callwarden.ledger._digests import conversation_digest, digest, digests_of, run_digest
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
    arrivals = {seen.turn: seen for seen in ledger.arrivals}
    for call in ledger.keyed_calls:
        operation = ledger.get(call.operation)
        run = run_digest(operation.tenant, operation.user, call.run_id)
        address = TurnAddress(digest(call.turn), reply="", tenant="", owner="", run=run, conversation=None)
        tx.turns.record(address, arrivals[call.turn])
        tx.keyed_calls.add(
            call.name, fingerprint=call.fingerprint, run=run, turn_id=address.id, operation_id=operation.id
        )
    for number, report in enumerate(ledger.reports, 1):
        operation = ledger.get(report.operation)
        conversation = conversation_digest(operation.tenant, operation.user, f"conversation {report.conversation}")
        address = TurnAddress(f"report {number}", reply="", tenant="", owner="", run="", conversation=conversation)
        tx.turns.report(address, [Report("result", operation.id, ends_doubt=True)])
