"""The queues, the search box, the pages of a list, and what stands beside a request."""

import time

import pytest
from support.mounted_console import Shop, in_order, listed, words

from callwarden import ModelError
from callwarden.console.pages import _lists
from callwarden.testing import Step


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(_lists, "QUEUE_CARDS", 3)
    monkeypatch.setattr(_lists, "LIST_ROWS", 3)


def asks_for(order_id, cents=4990):
    return [("refund", {"order_id": order_id, "cents": cents})]


@pytest.mark.parametrize(("path", "step"), [("/", 1), ("/operations", -1)])
def test_a_list_has_a_true_count_and_pages_both_ways(shop, path, step):
    ids, ines = [shop.pending() for _ in range(7)][::step], shop.signed_in("ines")
    first = ines.get(path)
    second = ines.follow(first, "Next page")
    third = ines.follow(second, "Next page")
    assert [listed(page) for page in (first, second, third)] == [ids[:3], ids[3:6], ids[6:]]
    assert not ines.follow(first, "Previous page") and not ines.follow(third, "Next page")
    assert listed(ines.follow(third, "Previous page")) == ids[3:6]
    assert listed(ines.follow(second, "Previous page")) == ids[:3]
    assert ("Awaiting approval 7 " if path == "/" else "7 operations") in words(third)


def test_a_page_whose_requests_are_all_decided_shows_the_rest(shop):
    ids, ines = [shop.pending() for _ in range(5)], shop.signed_in("ines")
    second = ines.follow(ines.get(), "Next page")
    for id in ids[3:]:
        shop.runtime.deny_sync(id, tenant="acme", by="omar")
    assert listed(ines.http.get(second.url)) == ids[:3]


def test_each_decision_leads_to_the_next_request_of_the_filter_and_round_to_the_first(shop):
    vouchers, refunds = zip(*[(shop.voucher(f"V-{n}"), shop.pending()) for n in range(3)], strict=True)
    ines = shop.signed_in("ines")
    queue = ines.follow(ines.get(), "voucher")
    assert listed(queue) == list(vouchers) and "3 operations" in words(queue)
    page = ines.follow(queue, "Voucher of 3000 cents on order V-1")
    for action, following in (("approve", vouchers[2]), ("deny", vouchers[0])):
        page = ines.submit(page, action)
        assert page.url.path.endswith(following) and "Next request" in words(page)
    page = ines.submit(page, "approve")
    assert page.url.params["tool"] == "voucher"
    assert in_order(words(page), "Approved by you", "V-0", "Awaiting approval 3", "No operation matches")
    assert listed(ines.get()) == list(refunds)


def test_a_search_is_kept_across_decisions_too(shop):
    mine, _, also_mine = (shop.pending(f"ORD-{n}", user=user) for n, user in enumerate(("noor", "hugo", "noor")))
    ines = shop.signed_in("ines")
    page = ines.follow(ines.get("/operations", q="NOOR"), "Refund 49.90 EUR on order ORD-2")
    page = ines.submit(page, "approve")
    assert page.url.path.endswith(mine)
    assert listed(ines.submit(page, "approve")) == [also_mine, mine]


def test_one_box_finds_operations_and_runs_and_their_names_are_links(shop):
    [asked] = shop.chat("Mon colis est cassé", asks_for("ORD-1042"), user="Zoé", run_id="Ticket-7").pending
    shop.chat("Où est mon colis ?", "À Lyon.", user="Zoé", run_id="Ticket-8")
    other, ines = shop.refund("ORD-1042", user="hugo"), shop.signed_in("ines")
    assert listed(ines.get("/operations", q=" ord-1042 ")) == [other, asked.id]
    assert ines.get("/operations", q=asked.id.upper()).url.path.endswith(asked.id)
    assert "À Lyon." in words(ines.follow(ines.get("/operations", q="TICKET-8"), "Où est mon colis ?"))
    for page in (ines.get("/operations", q="zoe"), ines.follow(ines.open(asked.id), "Zoé")):
        assert listed(page) == [asked.id] and in_order(words(page), "2 runs", "Ticket-8", "Completed", "Ticket-7")
    assert listed(ines.follow(ines.open(other), "order:ORD-1042")) == [other, asked.id]
    assert "Mon colis est cassé" in words(ines.follow(ines.open(asked.id), "Ticket-7"))
    assert "No operation matches" in words(ines.get("/operations", q="ORD-9"))
    by_order = words(ines.get("/operations", q="ord 1042"))
    assert in_order(by_order, "1 run", "Mon colis est cassé", "Ticket-7") and "Ticket-8" not in by_order


def test_all_the_runs_of_a_search_can_be_paged(small_shop):
    for number in range(6):
        small_shop.chat(f"Question {number}", "Answer.")
    ines = small_shop.signed_in("ines")
    first = ines.follow(ines.get("/operations", q="camille"), "See them all")
    assert in_order(words(first), "6 runs", "Question 5", "Question 3") and "Question 2" not in words(first)
    assert in_order(words(ines.follow(first, "Next page")), "Question 2", "Question 0")


def test_odd_searches_and_addresses_get_a_plain_page(shop):
    shop.pending(user="half \ud800 pair")
    ines = shop.signed_in("ines")
    for text in ("%", "_", "'; --", "\x00", "\u202e", "<b>", "a " * 100, "🙂"):
        page = ines.get("/operations", q=text)
        assert page.status_code == 200 and "<b>”" not in page.text
    assert len(listed(ines.follow(ines.get(), "half ⟨U+D800⟩ pair"))) == 1
    for address in ("/operations?q=" + "x" * 301, "/operations?q=%FF", "/?state=failed", "/notices?after=x"):
        assert ines.http.get(f"/team/console{address}").status_code == 400


def test_a_request_has_the_customers_words_other_writes_and_the_room_in_its_limits(shop):
    paid = shop.refund("ORD-1", cents=1500)
    shop.refund("ORD-2", cents=700, user="hugo")
    shop.chat("Le vase est cassé.", "Voulez-vous un remboursement ?", conversation_id="c")
    [asked] = shop.chat("Oui, merci.", asks_for("ORD-1"), conversation_id="c").pending
    ines = shop.signed_in("ines")
    for page in (ines.get(), ines.open(asked.id)):
        assert in_order(
            words(page),
            *("The customer wrote Le vase est cassé. Oui, merci.", "Other writes on this record", "1500", "Succeeded"),
            "refunds a day 998,500 left of 1,000,000. This request takes 4,990.",
        )
        assert paid in page.text and "ORD-2" not in page.text


def test_a_request_that_no_longer_fits_its_limit_says_so(small_shop):
    waiting, faster = small_shop.voucher(cents=6000), small_shop.voucher(cents=7000)
    ines = small_shop.signed_in("ines")
    assert "no longer fits" not in words(ines.open(waiting))
    ines.submit(ines.open(faster), "approve")
    assert small_shop.output(faster)["ok"]
    assert in_order(words(ines.open(waiting)), "3,000 left of 10,000", "no longer fits")


def test_unknown_accepted_interrupted_and_undelivered_each_have_a_list(shop):
    unknown, accepted = shop.unknown(), shop.refund(deps="later")
    pending = [shop.pending() for _ in range(4)]
    with pytest.raises(ModelError):
        shop.chat("Allô ?", Step.error(400))
    ines = shop.signed_in("ines")
    assert in_order(words(ines.get()), "approval 4", "unknown 1", "not final 1", "Interrupted runs 1", "notices 5")
    assert [listed(ines.get(state=state)) for state in ("unknown", "accepted")] == [[unknown], [accepted]]
    assert "stopped before its answer" in words(ines.follow(ines.get("/interrupted"), "Allô ?"))
    first = ines.get("/notices")
    second = ines.follow(first, "Next page")
    assert listed(first) + listed(second) == [unknown, *pending]
    assert listed(ines.follow(second, "Previous page")) == listed(first)


def test_the_run_of_a_denied_or_expired_request_shows_its_present_state(ledger):
    with (shop := Shop(ledger)).runtime, (hasty := Shop(ledger, approval_ttl=0.01)).runtime:
        [denied], [waiting] = (shop.chat("Please", asks_for(order)).pending for order in "AB")
        hasty.chat("Please", asks_for("C"), run_id="hasty")
        shop.runtime.deny_sync(denied.id, tenant="acme", by="omar")
        time.sleep(0.05)
        ines = shop.signed_in("ines")
        for run_id, state in ((denied.run_id, "Denied"), ("hasty", "Expired")):
            text = words(ines.get("/run", id=run_id, user="camille"))
            assert in_order(text, "as they stand now", state) and "Awaiting approval" not in text
        assert in_order(words(ines.get(f"/operations/{waiting.id}/run")), "Awaiting approval", "as they stand now")


def test_a_tenant_that_the_ledger_does_not_know_gets_a_hint_and_no_all_clear(shop):
    shop.refund()
    for path in ("/", "/operations"):
        text = words(shop.signed_in("rival").get(path))
        assert "no operation at all for the tenant “globex”" in text and "Nothing is waiting" not in text
    assert "Nothing is waiting" in words(shop.signed_in("ines").get())
