"""The quick size of the search, its planted bugs, and the comparison of its ledger with the real one."""

import random
from collections import defaultdict

import pytest

from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._database import open_database
from callwarden.runtime.writes._decision import decide
from exploration import in_sql
from exploration.bugs import BUGS
from exploration.ledger import read_related, write_call
from exploration.search import explore
from exploration.sizes import QUICK
from exploration.workers import operations_of

SAMPLES_OF_EACH_VERDICT = 8


@pytest.fixture(scope="module", params=QUICK, ids=str)
def explored(request):
    return request.param, explore(request.param)


@pytest.fixture(scope="module")
def database():
    database = open_database(parse(":memory:"), create=True)
    yield database
    database.close()


def test_no_interleaving_breaks_a_check(explored):
    _, exploration = explored
    assert exploration.finding is None, str(exploration.finding)
    assert any(len(state.paid) == 2 for state in exploration.states), "The second wish is never paid."


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    finding = explore(BUGS[name].world).finding
    print(finding)
    assert finding is not None and finding.check == BUGS[name].breaks


def test_the_real_query_leads_to_the_same_verdicts(explored, database):
    world, exploration = explored
    assert disagreements(world, exploration.states, database, read_related) == []


def test_a_reading_that_has_drifted_from_the_real_query_is_caught(database):
    def read_without_reports(world, ledger, proposal):
        related = read_related(world, ledger, proposal)
        related.candidates = [candidate._replace(reported_here=None) for candidate in related.candidates]
        return related

    world = QUICK[0]
    assert disagreements(world, explore(world).states, database, read_without_reports)


def disagreements(world, states, database, read):
    """Takes a seeded sample of the claims that these states are about to make, with each kind of verdict in it."""
    claims = dict.fromkeys(
        (state.ledger, state.turn(delivery.turn).proposal, delivery.reconciled)
        for state in states
        for delivery in state.deliveries
        if delivery.next_step == "claim"
    )
    by_kind = defaultdict(list)
    for ledger, proposal, reconciled in claims:
        call = write_call(world, proposal, reconciled)
        verdict = decide(call, ledger.seen_by(proposal), read(world, ledger, proposal))
        by_kind[type(verdict)].append((ledger, proposal, call, verdict))
    assert by_kind

    found = []
    sampler = random.Random(1)
    for alike in by_kind.values():
        for ledger, proposal, call, verdict in sampler.sample(alike, min(len(alike), SAMPLES_OF_EACH_VERDICT)):
            related = in_sql.read_related(database, world, ledger, proposal)
            by_sql = decide(call, ledger.seen_by(proposal), related)
            if summary(by_sql) != summary(verdict):
                found.append((summary(verdict), summary(by_sql), proposal, ledger))
    return found


def summary(verdict):
    """A verdict with its operations cut down to their ids and states, since the database sets their times."""
    fields = {name: value for name, value in vars(verdict).items() if name not in ("operation", "operations")}
    return type(verdict).__name__, [(each.id, each.state) for each in operations_of(verdict)], fields
