"""Finding operations by what a person types, and keeping the index of terms true."""

from dataclasses import replace

import pytest
import sqlalchemy as sa
from support.mounted_console import Shop

from callwarden._internals import RuntimeView, run_sync
from callwarden.ledger._terms import MOST_VALUES, operation_terms, term_of
from callwarden.ledger.sql import _browsing
from callwarden.ledger.sql._browsing import Browser, Filter
from callwarden.ledger.sql._paging import Place
from callwarden.ledger.sql._tables import terms_of_operations, terms_of_runs


@pytest.fixture
def shop(ledger):
    with (made := Shop(ledger)).runtime:
        yield made


@pytest.fixture
def index_alone(monkeypatch):
    """As for an operation that is too old to be looked through."""
    monkeypatch.setattr(_browsing, "RECENT", 0)


def read(shop, query):
    return run_sync(RuntimeView(shop.runtime).read_ledger(query))


def search(shop, text=None, **more):
    wanted = replace(Filter(tenant="acme", text=text), **more)
    return read(shop, lambda tx: Browser(tx.connection).operations(wanted, Place(50, newest_first=False)))


def found(shop, text=None, **more):
    return [record.id for record in search(shop, text, **more).items]


def count_terms(shop):
    tables = (terms_of_operations, terms_of_runs)
    return read(shop, lambda tx: [tx.connection.scalar(sa.select(sa.func.count()).select_from(t)) for t in tables])


def test_a_value_is_found_however_it_is_typed(shop, index_alone):
    id = shop.refund(
        "ORD-1042", 1234, "Doublon de (INV-77), écrire à Zoe@Example.org.", user="Chloé Straße", run_id="T-9"
    )
    shop.refund("ORD-10420"), shop.refund("ORD-1042", tenant="globex")
    as_typed = ["ord-1042", "ORD 1042", "ord1042", "#1042", "ORD\u20111042\u00a0", "ＯＲＤ-１０４２", "Order:ORD-1042"]
    for text in (*as_typed, "1234", "inv-77", "zoe@example.org", "CHLOE STRASSE", "t-9", "ord-1042 t-9"):
        assert found(shop, text) == [id], text
    for text in ("ORD-104", "ord-1042 camille", "-"):
        assert found(shop, text) == [], text


def test_the_terms_of_arguments():
    arguments = {"lines": [{"sku": "A-1"}], "stock": {"B-2": 3}, "price": "49.90", "rush": True, "long": "x" * 201}
    values = ["A-1", "B-2", "3", "49,9"]
    assert operation_terms("acme", None, arguments) == {term_of("acme", value) for value in values}
    assert term_of("acme", "49.9") != term_of("acme", "499") != term_of("globex", "499")
    many = operation_terms("acme", None, {"lines": [f"a{n}b" for n in range(5000)], "order": "Z"})
    assert len(many) == MOST_VALUES and term_of("acme", "z") in many


def test_stored_terms_never_change():
    assert term_of("acme", "ORD-1042") == 4045436037572085805


def test_a_part_of_a_value_is_found_among_recent_operations_and_the_page_says_so(shop, monkeypatch):
    old, new = (shop.refund(reason="Le vase est arrivé cassé") for _ in range(2))
    assert found(shop, "CASSE vase") == found(shop, "re_1") == [old, new]
    assert search(shop, "vase").reach == "everything"
    monkeypatch.setattr(_browsing, "RECENT", 1)
    assert found(shop, "vase") == [new] and search(shop, "vase").reach == "recent_text"


def test_hidden_values_and_secrets_cannot_be_found(shop):
    id = shop.call("refund", {"order_id": "ORD-1", "cents": 500, "pin": "hunter-7319"}).operation_id
    assert found(shop, "re_1") == [id]
    for text in ("4242-9911", "9911", "hunter-7319", "7319", "hunter", "**********"):
        assert found(shop, text) == []


def test_a_user_or_a_resource_matches_exactly(shop):
    id = shop.refund("a-1", user="ana")
    shop.refund("A1", user="Ana"), shop.refund("ana")
    assert found(shop, user="ana") == found(shop, resource="order:a-1") == [id]


def test_a_user_or_a_resource_is_not_lost_among_arguments_that_look_the_same(shop, monkeypatch):
    monkeypatch.setattr(_browsing, "MOST_MATCHES", 2)
    earlier, later = (shop.refund("A", cents, user="500") for cents in (1, 2))
    for _ in range(6):
        shop.refund(cents=500, reason="order:A")

    def others(tx):
        return Browser(tx.connection).others_like(tx.operations.get(later, tenant="acme")[0], 1)

    assert found(shop, user="500") == found(shop, resource="order:A") == [earlier, later]
    assert [record.id for record in read(shop, others)] == [earlier]


def test_a_common_value_is_cut_short_unless_something_rarer_is_asked_too(shop, monkeypatch):
    monkeypatch.setattr(_browsing, "MOST_MATCHES", 3)
    oldest, *others = [shop.pending("ORD-1"), *(shop.refund() for _ in range(5))]
    page = search(shop, "camille")
    assert ([each.id for each in page.items], page.is_total_exact, page.reach) == (others[2:], False, "newest_matches")
    for page in (search(shop, "camille ord-1"), search(shop, "camille", state="awaiting_approval")):
        assert ([each.id for each in page.items], page.is_total_exact) == ([oldest], True)


def test_open_operations_are_counted_in_full_and_settled_ones_up_to_a_bound(shop, monkeypatch):
    monkeypatch.setattr(_browsing, "MOST_COUNTED", 2)
    for _ in range(3):
        shop.pending(), shop.refund()
    pages = [search(shop, state=state) for state in ("awaiting_approval", "succeeded")]
    assert [(page.total, page.is_total_exact) for page in pages] == [(3, True), (2, False)]


def test_an_edited_operation_is_found_by_its_old_and_its_new_arguments(shop, index_alone):
    id = shop.voucher(cents=3000)
    shop.runtime.approve_sync(id, tenant="acme", by="ines", arguments={"cents": 2750})
    assert found(shop, "3000") == found(shop, "2750") == [id]


def test_erasing_and_pruning_leave_no_term(shop):
    kept = shop.refund("ORD-1", user="hugo")
    before = count_terms(shop)
    shop.chat("Please", [("refund", {"order_id": "ORD-2", "cents": 900})], "Done.")
    assert all(now > then for now, then in zip(count_terms(shop), before, strict=True))
    shop.runtime.erase_sync(tenant="acme", user="camille")
    assert count_terms(shop) == before and found(shop, "ord-2") == [] and found(shop, "ord-1") == [kept]
    shop.runtime.prune_sync(tenant="acme", older_than=0, live_keys=True)
    assert count_terms(shop) == [0, 0]
