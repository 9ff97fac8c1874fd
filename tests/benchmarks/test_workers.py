"""The race of benchmarks/workers.py, in small: real processes, really killed, against a bank that never dedupes."""

import importlib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SMALL = {"operations": 90, "workers": 3, "kills": 2, "lease": 3, "limit": 200}


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("workers")


def assert_each_order_paid_once(counts):
    assert counts["seconds"], "the race did not end"
    assert [counts[name] for name in ("payments", "doubled", "lost", "mismatched")] == [counts["operations"], 0, 0, 0]
    assert counts["kills"] == 2 and counts["unanswered"] > 0


async def test_workers_that_race_and_die_on_sqlite_pay_each_order_once(workers, sqlite, tmp_path):
    assert_each_order_paid_once(await workers.race(sqlite, tmp_path, **SMALL))


@pytest.mark.usefixtures("postgres")  # where there is no PostgreSQL, its programs are missing too
async def test_so_do_workers_whose_postgresql_crashes(workers, tmp_path):
    with workers.Server() as server:
        counts = await workers.race(server.new_ledger(), tmp_path, restart=server.crash, **SMALL)
    assert_each_order_paid_once(counts)
    assert counts["restarts"] == 1


async def test_the_audit_sees_a_doubled_a_lost_and_an_unrecorded_payment(workers, sqlite, tmp_path):
    bank = workers.Bank(tmp_path / "bank")
    for order, reference in [(0, "op_a"), (0, "op_a"), (1, "op_b")]:
        bank.pay(order, reference, 1)
    found = await workers.Race(sqlite, bank, operations=3, workers=1).audit()
    assert (found["doubled"], found["lost"], found["mismatched"]) == (1, 1, 2)
