"""Approving, changing, denying and resolving in the console, with stale and doubled clicks."""

import httpx
import pytest
from support.mounted_console import forms, in_order, words

from callwarden import Call, Caller, Retry, Runtime, Write, tool
from callwarden.console import Reviewer, create_app
from callwarden.console._decisions import LONGEST_TEXT, stamp


@pytest.mark.parametrize(("max_output", "length"), [(200, 1_000), (60_000, 40_000)], ids=["lower", "higher"])
async def test_a_result_typed_in_the_console_obeys_the_tools_max_output(max_output, length):
    @tool(Write(key=["order_id"], retry=Retry(attempts=1)), max_output=max_output)
    def refund(order_id: str) -> str:
        """Refund an order."""
        raise ConnectionError

    async with Runtime([refund], ledger=":memory:") as runtime:

        async def call(order_id, run_id):
            calls = [Call(id="c", name="refund", arguments={"order_id": order_id})]
            return (await runtime.execute(calls, caller=Caller(tenant="acme"), run_id=run_id))[0]

        in_console = await runtime.operation((await call("A", "a")).operation_id, tenant="acme")
        in_code = (await call("B", "b")).operation_id
        text = "x" * length

        app = create_app(runtime, identify=lambda request: Reviewer(tenant="acme", name="ines"))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as browser:
            form = {"seen": stamp(in_console), "happened": "yes", "result": f'"{text}"'}
            answer = await browser.post(f"/operations/{in_console.id}/resolve", data=form)
        await runtime.resolve(in_code, tenant="acme", by="ines", happened=True, result=text)

        assert f"decided={in_console.id}" in answer.headers["location"]
        replay = await call("A", "a again")
        assert replay.status == "succeeded" and len(replay.output) <= max_output
        assert (text in replay.output) == (length < max_output)
        assert replay.output == (await call("B", "b again")).output


@pytest.mark.parametrize(
    ("make", "action", "typed", "report"),
    [
        ("voucher", "approve", {}, "Approved by you:"),
        ("voucher", "approve", {"argument.rate": "2.50"}, "Approved by you, with changes"),
        ("voucher", "deny", {"reason": "No"}, "Denied by you"),
        ("unknown", "resolve", {"happened": "yes", "note": "Seen"}, "Resolved by you as having happened"),
    ],
)
def test_the_same_form_twice_is_one_decision_and_is_told_as_made(shop, make, action, typed, report):
    id, ines = getattr(shop, make)(), shop.signed_in("ines")
    page = ines.open(id)
    for _ in range(2):
        assert report in words(ines.submit(page, action, typed))
    assert len(shop.get(id).decisions) == 1
    assert shop.signed_in("omar").submit(page, action, typed).status_code == 409


def test_a_stale_page_never_passes_for_another_decision_of_the_same_reviewer(small_shop):
    edited, denied, ines = small_shop.voucher("A"), small_shop.voucher("B"), small_shop.signed_in("ines")
    for id, action, first, second in (
        (edited, "approve", {"argument.cents": "10"}, {}),
        (denied, "deny", {"reason": "One"}, {"reason": "Another"}),
    ):
        page = ines.open(id)
        ines.submit(page, action, first)
        assert ines.submit(page, action, second).status_code == 409


def test_a_reload_after_a_colleague_has_reversed_the_approval_says_what_changed(shop):
    id, ines, omar = shop.pending(), shop.signed_in("ines"), shop.signed_in("omar")
    approved = ines.submit(ines.open(id), "approve")
    assert "is a final denial" in words(omar.open(id))
    assert in_order(words(omar.submit(omar.open(id), "deny")), "Denied by you", "It was refused")
    text = words(ines.http.get(approved.url))
    assert in_order(text, "changed since your decision", "Denied by omar") and "Approved by you" not in text
    assert "by you" not in words(shop.signed_in("junior").http.get(approved.url))


def test_a_reason_keeps_its_lines_and_is_refused_whole_when_too_long(shop):
    id, ines = shop.pending(), shop.signed_in("ines")
    reason = "Déjà remboursée.\r\n\r\n" + "é" * (LONGEST_TEXT - 18)
    refused = ines.submit(ines.open(id), "deny", reason=reason + "!")
    assert refused.status_code == 400 and "2,001 characters" in words(refused)
    assert forms(refused)["deny"][1]["reason"] == reason + "!"
    assert ines.http.get(refused.url).url.path.endswith(id)
    ines.submit(refused, "deny", reason=reason)
    assert shop.output(id)["error"]["message"].endswith(reason.replace("\r", ""))


def test_a_stale_click_shows_the_colleagues_decision_and_the_typed_reason(small_shop):
    id, ines = small_shop.pending(), small_shop.signed_in("ines")
    page = ines.open(id)
    small_shop.runtime.deny_sync(id, tenant="acme", by="omar")
    assert in_order(words(ines.submit(page, "deny", reason="My words")), "Nothing was changed", "by omar", "My words")


@pytest.mark.parametrize("happened", ["yes", "no"])
def test_a_note_is_kept_and_the_model_never_reads_it(shop, happened):
    id, ines, note = shop.unknown(), shop.signed_in("ines"), "Vu avec la banque,\nticket 12."
    assert in_order(words(ines.open(id)), "The model never reads it", "The model reads it", "is final")
    assert "belongs in the note" in words(ines.submit(ines.open(id), "resolve", happened="yes", result=note))
    ines.submit(ines.open(id), "resolve", happened=happened, note=note)
    [decision] = shop.get(id).decisions
    assert (decision.note, decision.reason) == (note, None) and note in ines.open(id).text
    assert "banque" not in str(shop.output(id))


@pytest.mark.parametrize("deps", ["lost", "later"])
def test_asking_the_service_settles_what_it_knows_of(shop, deps):
    id, ines = shop.refund(deps=deps), shop.signed_in("ines")
    assert "no final answer" in words(ines.submit(ines.open(id), "reconcile"))
    shop.bank[id] = {"refund_id": "re_7"}
    assert "The service was asked: it happened" in words(ines.submit(ines.open(id), "reconcile"))
    assert (shop.get(id).result, len(shop.get(id).attempts)) == ({"refund_id": "re_7"}, 1)


def test_changed_arguments_are_shown_first_and_then_approved(shop):
    id, ines = shop.voucher(message="Sorry", pin="7319"), shop.signed_in("ines", **{"Accept-Language": "fr"})
    typed = {"cents": "2 500", "rate": "0,25", "channel": '"post"', "urgent": "true", "message": "", "skus": '["A"]'}
    page = ines.submit(ines.open(id), "preview", {f"argument.{name}": text for name, text in typed.items()})
    assert in_order(words(page), "Voucher of 2500 cents", "cents 3000 → 2500") and not shop.get(id).decisions
    ines.submit(page, "approve")
    changed = {"cents": 2500, "rate": "0.25", "channel": "post", "urgent": True, "message": None, "skus": ["A"]}
    assert shop.get(id).decisions[0].changed == changed


def test_fields_that_are_left_alone_change_nothing(small_shop):
    arguments = {"order_id": "V", "cents": 30, "message": "\n a\r\n\u200b<b>&amp;", "pin": "7319"}
    id, ines = small_shop.voucher(run_id="r", **arguments), small_shop.signed_in("ines")
    assert "are as they were" in words(ines.submit(ines.open(id), "preview"))
    ines.submit(ines.submit(ines.open(id), "preview", {"argument.cents": "20"}), "approve")
    assert small_shop.get(id).decisions[0].changed == {"cents": 20}
    assert '"20 True"' in small_shop.call("voucher", arguments, run_id="r").output


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("cents", "1,500", "whole number"),
        ("cents", "", "whole number"),
        ("cents", "9001", "9000"),
        ("rate", "NaN", "must be a number"),
        ("skus", "A, B", "valid JSON"),
        ("channel", '"fax"', "channel"),
        ("order_id", "ORD-2", "cannot be changed"),
    ],
)
def test_a_change_that_cannot_be_used_approves_nothing(small_shop, name, typed, message):
    id, ines = small_shop.voucher(), small_shop.signed_in("ines")
    for action in ("preview", "approve"):
        page = ines.submit(ines.open(id), action, {f"argument.{name}": typed})
        assert page.status_code == 400 and in_order(words(page), "Nothing was changed", message, "Back to review")
    assert small_shop.get(id).state == "awaiting_approval"
