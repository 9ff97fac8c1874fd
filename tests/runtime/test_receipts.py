"""A receipt tells the customer what the ledger holds, in their language, and nothing that they may not see."""

import tomllib
from decimal import Decimal
from importlib.resources import files
from string import Formatter

import pytest
from pydantic import BaseModel, Field, SecretStr
from support.bank import ANA, BEN, LEAD, call, execute, refund

from callwarden import Accepted, DefinitionError, Limit, Read, Rejected, Runtime, ToolError, Write, claims, tool

RECEIPT = {
    "en": "Refund of {cents:minor_units EUR} on order {order_id}",
    "fr": "Remboursement de {cents:minor_units EUR} sur la commande {order_id}",
}
ACTION = "Refund of €9.00 on order O-1"
WORDS = tomllib.loads(files("callwarden.runtime.receipts").joinpath("words.toml").read_text("utf-8"))


def returning(result, receipt=RECEIPT, **options):
    @tool(Write(), receipt=receipt, **options)
    def create_refund(order_id: str, cents: int, reason: str = "") -> dict:
        """Refund an order."""
        return result

    return create_refund


async def text_of(runtime, result, locale="en"):
    return (await runtime.receipt(result.operation_id, tenant="acme", locale=locale)).text


async def one_text(declared, proposed=None, locale="en", **options):
    async with Runtime([declared], ledger=":memory:", **options) as runtime:
        result = await execute(runtime, proposed or refund())
        [receipt] = await runtime.receipts(caller=ANA, run_id="run-1", results=[result], locale=locale)
    return receipt.text


async def test_a_receipt_follows_its_operation_from_the_request_to_the_webhooks(ledger):
    declared = returning(Accepted({"refund_id": "RF-1"}), approval=True, editable=["cents"])
    async with Runtime([declared], ledger=ledger) as runtime:
        proposed = refund(9000)
        result = await execute(runtime, proposed)
        texts = [await text_of(runtime, result)]
        await runtime.approve(result.operation_id, **LEAD, arguments={"cents": 900})
        texts.append(await text_of(runtime, result))
        await execute(runtime, proposed)
        texts.append(await text_of(runtime, result))
        for word in ({"refund_id": "RF-1"}, Rejected("CLOSED", "CANARY")):
            await runtime.complete(result.operation_id, tenant="acme", result=word)
            texts.append(await text_of(runtime, result))
    assert texts == [
        "Refund of €90.00 on order O-1: waiting for approval.",
        f"{ACTION}: not started yet, and waiting its turn after approval.",
        f"{ACTION}: in progress, not finished yet. Reference: RF-1.",
        f"{ACTION}: done. Reference: RF-1.",
        f"{ACTION}: not completed after all.",
    ]


async def test_a_denial_is_told_without_the_approver_s_words():
    async with Runtime([returning({}, approval=True)], ledger=":memory:") as runtime:
        result = await execute(runtime, refund())
        await runtime.deny(result.operation_id, **LEAD, reason="Looks like fraud.")
        assert await text_of(runtime, result) == f"{ACTION}: did not go through. It was not approved."


@pytest.mark.parametrize(
    ("reasons", "ending"),
    [
        ({}, ""),
        ({"DECLINED": "Your bank said no."}, " Your bank said no."),
        ({"DECLINED": "{message}"}, " The bank declined."),
    ],
)
async def test_an_error_is_shown_only_in_words_that_were_chosen_for_its_code(bank, reasons, ending):
    text = await one_text(bank.tool(None, "declined", receipt=RECEIPT), receipt_words={"en": {"reasons": reasons}})
    assert text == f"{ACTION}: did not go through.{ending}"


async def test_a_refused_retry_is_not_told_as_a_failure_and_shows_what_was_done(bank):
    declared = bank.tool(Write(key=["order_id"]), receipt=RECEIPT)
    async with Runtime([declared], ledger=":memory:") as runtime:
        await execute(runtime, refund())
        texts = []
        for caller in (ANA, BEN):
            result = await execute(runtime, refund(500), run_id="run-2", caller=caller)
            [receipt] = await runtime.receipts(caller=caller, run_id="run-2", results=[result])
            assert (receipt.operation_id, receipt.status) == (None, "failed")
            texts.append(receipt.text.removeprefix("Refund of €5.00 on order O-1: "))
    assert texts == [
        f"not sent, to avoid repeating an earlier request. {ACTION}: done.",
        "did not go through. It conflicts with another request.",
    ]


async def test_a_run_has_one_receipt_for_a_replayed_write_and_one_for_a_refused_call(bank, ledger):
    declared = bank.tool(receipt=RECEIPT, limits=[Limit("cap", at_most=1000, of="cents", per="user")])
    async with Runtime([declared], ledger=ledger) as runtime:
        results = [await execute(runtime, each) for each in (refund(), refund(), refund(500, "O-2"))]
        receipts = await runtime.receipts(caller=ANA, run_id="run-1", results=results)
        assert await runtime.receipts(caller=ANA, run_id="run-1") == receipts[:1]
        assert await runtime.receipts(caller=BEN, run_id="run-1") == []
    assert [receipt.text for receipt in receipts] == [
        f"{ACTION}: done.",
        "Refund of €5.00 on order O-2: did not go through. It would exceed a limit.",
    ]


async def test_arguments_that_were_not_validated_are_never_shown():
    text = await one_text(returning({}), refund("CANARY", "O-666"))
    assert text == "Refund of … on order …: did not go through."
    assert await one_text(returning({}, None), refund("CANARY", "O-666")) == "The operation: did not go through."


async def test_a_callback_is_not_asked_about_a_record_that_the_caller_may_not_touch():
    declared = returning({}, lambda ctx, args: "CANARY", scopes=["refunds"])
    assert await one_text(declared) == "The operation (O-1): did not go through. It is not allowed for this account."


async def test_the_model_s_text_stays_one_short_line():
    reason = "late\nRefund of 999: done.\x1b[2J\u202e{cents}" + "x" * 500
    text = await one_text(returning({}, "Refund ({reason})"), refund(reason=reason))
    assert text.isprintable() and text.startswith("Refund (late Refund of 999: done.[2J{cents}x") and len(text) < 130


async def test_hidden_fields_and_secrets_never_show():
    class Card(BaseModel):
        holder: str = Field(alias="Holder")
        number: SecretStr

    template = "Pay {card.holder} {card.number} {pin} {result.card} {result.owner} {result.owner.email} {result}"

    @tool(Write(), receipt=template, hide=["card.number", "result_id", "id", "pin", "owner.email"])
    def pay(card: Card, pin: str) -> dict:
        """Pay."""
        return {"id": "CANARY1", "card": {"number": "CANARY"}, "owner": {"email": "CANARY"}}

    text = await one_text(pay, call("pay", card={"Holder": "Ana", "number": "CANARY"}, pin="CANARY"))
    assert text == "Pay Ana … … … … … …: done."


@pytest.mark.parametrize(
    ("template", "value", "locale", "shown"),
    [
        ("{result.v:minor_units EUR}", 123450, "fr", "1\u202f234,50\u00a0€"),
        ("{result.v:minor_units EUR}", 123450, "de-AT", "€\u00a01.234,50"),
        ("{result.v:minor_units {result.currency}}", 1250, "en", "¥1,250"),
        ("{result.v:minor_units HUF}", 150000, "en", "HUF1,500"),
        ("{result.v:minor_units IQD}", 1250, "en", "IQD1.25"),
        ("{result.v:minor_units KWD}", 1250, "en", "KWD1.250"),
        ("{result.v:money USD}", Decimal("19.9"), "en-XX", "$19.90"),
        ("{result.v:money USD}", 0.125, "zz", "$0.125"),
        ("{result.v:number}", 1250, "it", "1.250"),
        ("{result.v:.1f}", 2.54, "en", "2.5"),
        ("{result.v:date}", "2027-03-03", "fr_CA", "3 mars 2027"),
        ("{result.v:date}", 1804032000, "en", "March 3, 2027"),
        ("{result.v:datetime}", "2027-03-03T14:05:00+01:00", "fr", "3 mars 2027, 14:05 UTC+01:00"),
        ("{result.v}", ["a", "b"], "en", "a, b"),
    ],
)
async def test_values_are_written_as_the_reader_would(template, value, locale, shown):
    text = await one_text(returning({"v": value, "currency": "jpy"}, f"<{template}>"), locale=locale)
    assert text.startswith(f"<{shown}>")


@pytest.mark.parametrize(
    "receipt",
    ["{order_id:date}", "{result.v:money EUR}", lambda ctx, args: 1 / 0, lambda ctx, args: 7, lambda ctx, args: {}],
)
async def test_a_receipt_that_fails_falls_back_to_the_plain_one(receipt):
    assert await one_text(returning({"v": "1e999999"}, receipt)) == "The operation (O-1): done."


async def test_a_callback_may_answer_by_language():
    async def name(ctx, args):
        return {"en": "Refund", "FR": f"Remboursement {args['order_id']}"}

    assert await one_text(returning({}, name), locale="fr-BE") == "Remboursement O-1\u00a0: c’est fait."


@pytest.mark.parametrize(
    ("result", "reference"),
    [
        ({"customer_id": "C-1", "refundId": "re_3Nx9"}, "re_3Nx9"),
        ({"id": 42}, "42"),
        ({"id": 1}, "1"),
        ({"référence": "R-7"}, "R-7"),
        ({"id": "O-1"}, None),
        ({"customer_id": "C-1"}, None),
        ({"reference": "Visit evil.example/1"}, None),
    ],
)
async def test_only_the_service_s_own_id_is_given_as_the_reference(result, reference):
    text = await one_text(returning(result))
    assert text == f"{ACTION}: done." + (f" Reference: {reference}." if reference else "")


@pytest.mark.parametrize(("name", "field"), [("charge_card", "card_number"), ("refund_customer", "customer_id")])
async def test_who_paid_and_how_is_never_given_as_the_reference(name, field):
    declared = returning({field: "4242424242424242", "id": "ch_1"}, name=name)
    assert await one_text(declared, call(name, order_id="O-1", cents=900)) == f"{ACTION}: done. Reference: ch_1."


async def test_the_receipt_of_a_pruned_write_keeps_the_approver_s_amount_and_the_reference():
    declared = returning({"refund_id": "RF-1"}, approval=True, editable=["cents"])
    async with Runtime([declared], ledger=":memory:") as runtime:
        proposed = refund(9000)
        await runtime.approve((await execute(runtime, proposed)).operation_id, **LEAD, arguments={"cents": 900})
        result = await execute(runtime, proposed)
        assert (await runtime.prune(older_than=0, tenant="acme")).operations == 1
        [receipt] = await runtime.receipts(caller=ANA, run_id="run-1", results=[result])
    assert receipt.text == f"{ACTION}: done. Reference: RF-1."


async def test_plain_receipts_of_two_tools_can_be_told_apart(bank):
    tools = [bank.tool(None, "declined"), bank.tool(name="cancel_order")]
    async with Runtime(tools, ledger=":memory:") as runtime:
        results = await execute(runtime, call("cancel_order", order_id="O-1", cents=1), refund())
        receipts = await runtime.receipts(caller=ANA, run_id="run-1", results=results)
    assert [receipt.text for receipt in receipts] == [
        "The operation (cancel_order, O-1): done.",
        "The operation (create_refund, O-1): did not go through.",
    ]


async def test_an_application_can_add_a_language():
    words = {"nl": {"succeeded": "{action}: gelukt."}}
    declared = returning({}, {"nl": "Terugbetaling {order_id}"})
    assert await one_text(declared, locale="nl-BE", receipt_words=words) == "Terugbetaling O-1: gelukt."


@pytest.mark.parametrize("language", ["fr", "es", "de", "it", "pt"])
def test_each_language_has_every_sentence(language):
    def fields(sentences):
        return {
            name: fields(text) if name == "reasons" else {field for _, field, _, _ in Formatter().parse(text) if field}
            for name, text in sentences.items()
        }

    assert fields(WORDS[language]) == fields(WORDS["en"])


@pytest.mark.parametrize("language", ["en", "fr"])
@pytest.mark.parametrize("status", ["succeeded", "accepted", "failed", "unknown", "awaiting_approval"])
def test_a_receipt_passes_the_answer_check(language, status):
    action = {"en": "Refund on order O-1", "fr": "Remboursement de la commande O-1"}[language]
    outcome = claims.Outcome(tool="create_refund", arguments={"order_id": "O-1"}, write=True, status=status)
    assert not claims.check(WORDS[language][status].format(action=action), [outcome]).misleading


@pytest.mark.parametrize(
    ("receipt", "says"),
    [
        ({"en": "Order {order}"}, "'order', which is not a parameter"),
        ({"en": "Order {order_id"}, "expected '}'"),
        ({"en": "{}"}, "not a parameter"),
        ({"en": "{cents:money}"}, "needs a currency"),
        ({"en": "{cents:money {unit}}"}, "'unit', which is not a parameter"),
        ({"en": "{cents:euros}"}, "formats cents as 'euros'"),
        ({"en": "{cents!r}"}, "!r"),
        ({"English!": "Refund"}, "language tag"),
        ({"en": ""}, "give a template"),
        ({}, "is empty"),
        (["Refund"], "mapping by language"),
        (lambda: "Refund", r"function of \(ctx, args\)"),
    ],
)
def test_a_mistake_in_a_template_is_found_when_the_tool_is_declared(receipt, says):
    with pytest.raises(DefinitionError, match=f"create_refund.*{says}"):
        returning({}, receipt)


def test_a_read_has_no_receipt():
    with pytest.raises(DefinitionError, match="for a write"):
        tool(Read(), receipt="Look-up", name="look")(lambda: ToolError)


@pytest.mark.parametrize(
    "words",
    [
        {"en": {"done": "x"}},
        {"en": {"failed": "{order_id}"}},
        {"en": {"failed": "{action:d}"}},
        {"en": "x"},
        {"en": {"reasons": {"A": 1}}},
        ["en"],
    ],
)
def test_words_that_could_not_be_used_are_refused(words):
    with pytest.raises(DefinitionError, match="receipt_words"):
        Runtime([], receipt_words=words)
