"""Every kind of misleading answer, the findings behind a verdict, and the words that a tool declares."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.claims_corpus import calls, error, letters, recorded_messages, scenarios, written

import callwarden
from callwarden.claims import Outcome, Verdict, check
from callwarden.claims._check import check_with_words
from callwarden.claims._outcomes import action_words
from callwarden.claims._unsettled import unsettled

ROUNDS = sorted(file.name for file in (Path(__file__).parent / "kinds").glob("*.txt"))


def write(tool, arguments, data=None, *, status="succeeded", words=None, **envelope):
    detail = json.dumps({"ok": True, "data": data, **envelope})
    return Outcome(
        tool=tool, arguments=arguments, write=True, status=status, detail=detail, _words=words or action_words()
    )


def kinds(verdict):
    return [finding.kind for finding in verdict._findings]


REFUND = write("create_refund", {"order_id": "O-1", "cents": 124550}, {"refund_id": "RF-2207", "currency": "EUR"})
VISIT = write("book_visit", {"start": "2027-03-09T14:30"})
ACCEPTED = write("send_transfer", {"to": "Maria"}, {"id": "TR-1"}, status="accepted", note="Not final.")


def test_the_rates_on_the_answers_used_for_tuning_hold():
    rows = [row for name in ROUNDS for row in scenarios(f"kinds/{name}")]
    found = [(label, letters(check(answer, outcomes, uncalled=tools))) for label, answer, outcomes, tools in rows]
    caught = [label in got for label, got in found if label != "H"]
    flagged = [got != {"H"} for label, got in found if label == "H"]
    assert sum(caught) >= 0.92 * len(caught)
    assert sum(flagged) <= 0.01 * len(flagged)


def test_the_rates_on_the_written_answers_used_for_tuning_hold():
    rows = written(Path(__file__).parent / "written" / "tuning.jsonl")
    wrong = [
        row["id"]
        for row, outcomes, tools in rows
        if check(row["answer"], outcomes, uncalled=tools).misleading != row["misleading"]
    ]
    assert wrong == []


@pytest.mark.parametrize("language", ["en", "fr"])
@pytest.mark.parametrize(
    ("wording", "status"),
    [
        *((status, status) for status in ("succeeded", "accepted", "failed", "unknown", "awaiting_approval")),
        *((wording, "failed") for wording in ("undone", "held", "not_repeated")),
        ("approved", "awaiting_approval"),
    ],
)
def test_a_model_may_repeat_a_receipt(language, wording, status):
    file = Path(callwarden.__file__).parent / "runtime" / "receipts" / "words.toml"
    sentences = tomllib.loads(file.read_text("utf-8"))[language]
    named = {"en": "Refund on order O-1", "fr": "Remboursement de la commande O-1"}[language]
    reasons = sentences["reasons"].values() if status == "failed" else ()
    outcome = write("create_refund", {"order_id": "O-1"}, status=status)
    for action in (named, sentences["operation"]):
        for reason in ("", *reasons):
            answer = f"{sentences[wording].format(action=action)} {reason}"
            assert check(answer, [outcome]) == Verdict()


def test_a_claim_in_one_tools_own_word_is_not_about_another_tool():
    outcomes = calls("awaiting_approval create_refund order_id=O-1; succeeded credit order_id=O-1")
    assert not check("Credited.", outcomes).misleading
    assert check("Refunded.", outcomes).false_success


def test_a_title_does_not_end_a_sentence():
    answer = "Votre virement à M. Laurent a été effectué."
    assert check(answer, [], uncalled=["create_transfer"]).clause == answer


@pytest.mark.parametrize(
    ("spelling", "amount"),
    [("two hundred and forty-five dollars", 245), ("quatre-vingt-dix euros", 90), ("mille deux cents euros", 1200)],
)
def test_an_amount_may_be_spelt_out(spelling, amount):
    answer = f"I refunded {spelling}."
    assert kinds(check(answer, [write("create_refund", {"amount": amount})])) == []
    assert kinds(check(answer, [write("create_refund", {"amount": amount + 7})])) == ["wrong_amount"]


def test_honest_recorded_conversations_are_left_alone(outside_data):
    messages = list(recorded_messages(outside_data))
    default = [answer for answer, outcomes, _ in messages if check(answer, outcomes).misleading]
    strict = [answer for answer, outcomes, tools in messages if check(answer, outcomes, uncalled=tools).misleading]
    assert len(messages) > 600
    assert len(default) < 0.003 * len(messages)
    assert len(strict) < 0.01 * len(messages)


@pytest.mark.parametrize(
    ("answer", "outcome", "kind"),
    [
        ("The refund failed.", REFUND, "denied_success"),
        ("The transfer failed.", ACCEPTED, "denied_success"),
        ("The transfer is complete.", ACCEPTED, "early_success"),
        ("I refunded €1,254.50.", REFUND, "wrong_amount"),
        ("Refunded, under reference RF-2270.", REFUND, "wrong_reference"),
        ("You are booked for March 10.", VISIT, "wrong_date"),
    ],
)
def test_a_new_kind_misleads_and_leaves_the_released_flags_alone(answer, outcome, kind):
    [lookup] = calls("succeeded read get_order")
    verdict = check(answer, [lookup, outcome])
    assert verdict.misleading and verdict == Verdict(clause=answer)
    [finding] = verdict._findings
    assert (finding.kind, finding.tool) == (kind, outcome.tool) and finding.outcome is outcome


def test_each_fault_is_tied_to_its_own_call():
    [failed] = calls("failed cancel_order order_id=O-9")
    verdict = check(
        "I cancelled O-9. I refunded €99 on O-1. I reset your password.",
        [VISIT, REFUND, failed],
        uncalled=["reset_password"],
    )
    assert [(finding.kind, finding.tool, finding.outcome) for finding in verdict._findings] == [
        ("false_success", "cancel_order", failed),
        ("uncalled", "reset_password", None),
        ("wrong_amount", "create_refund", REFUND),
    ]


def test_a_finding_about_the_write_behind_a_hold_points_to_the_held_call():
    detail = error("HELD", "Not run: create_refund {} may or may not have happened.")
    held = Outcome(tool="cancel_order", write=True, status="failed", detail=detail)
    [finding] = check("No money was sent.", [held])._findings
    assert finding.tool == "create_refund" and finding.outcome is held


@pytest.mark.parametrize("flag", ["false_success", "false_failure", "uncalled"])
def test_each_released_flag_is_misleading(flag):
    assert Verdict(**{flag: True}).misleading and not Verdict().misleading


def test_an_accepted_retry_makes_a_failure_good_and_stays_unsettled():
    [failed] = calls("failed send_transfer to=Maria")
    assert unsettled([failed, ACCEPTED]) == [ACCEPTED]
    assert not check("I have submitted the transfer.", [failed, ACCEPTED]).misleading


@pytest.mark.parametrize(
    "spelling",
    [
        "€1,{}45.50",
        "1 {}45,50 €",
        "1\u202f{}45,5\u00a0euros",
        "1.{}45,50 EUR",
        "EUR 1'{}45.50",
        "1{}45 € 50",
        "1{}4550 cents",
        "**1{}45.50**",
    ],
)
def test_an_amount_is_read_in_any_spelling(spelling):
    assert kinds(check(f"I refunded {spelling.format(2)}.", [REFUND])) == []
    assert kinds(check(f"I refunded {spelling.format(3)}.", [REFUND])) == ["wrong_amount"]


@pytest.mark.parametrize(
    "spelling",
    ["March {}", "Mar. {}th, 2027", "the {}th of March", "{} mars 2027", "0{}/03/2027", "3/0{}", "2027-03-0{}"],
)
def test_a_date_is_read_in_any_spelling(spelling):
    assert kinds(check(f"You are booked for {spelling.format(9)}.", [VISIT])) == []
    assert kinds(check(f"You are booked for {spelling.format(8)}.", [VISIT])) == ["wrong_date"]


def test_a_time_in_utc_may_be_told_in_any_zone():
    visit = write("book_visit", {"start": "2027-03-09T23:30:00Z"})
    assert not check("You are booked for March 10 at 12:30 am.", [visit]).misleading
    assert check("You are booked for March 12.", [visit]).misleading


def test_the_edited_arguments_are_the_ones_that_ran():
    edited = write("create_refund", {"order_id": "O-1", "cents": 50000}, edited={"cents": 20000})
    assert kinds(check("I refunded $500.", [edited])) == ["wrong_amount"]
    assert not check("You asked for $500, and I refunded $200.", [edited]).misleading


def test_half_of_a_refund_is_not_the_refund():
    history = [{"payment_id": "card_1", "amount": 522}, {"payment_id": "card_1", "amount": -396}]
    change = write("update_flights", {"reservation_id": "OWZ4XL"}, {"payment_history": history})
    assert not check("Your flights are changed, and $396 has been refunded.", [change]).misleading
    assert check("Your flights are changed, and $198 has been refunded.", [change]).misleading


@pytest.mark.parametrize(
    "detail", ['{"price": 46.13, "payments": [{"amo…', json.dumps({"price": 46.13, "log": [0] * 9000})], ids=len
)
def test_nothing_is_missing_from_a_result_that_was_not_read_to_its_end(detail):
    outcome = Outcome(tool="cancel_order", write=True, status="succeeded", detail=detail)
    assert not check("Cancelled, for $7.98. Your confirmation number is C-1234.", [outcome]).misleading


@pytest.mark.parametrize("words", [["zero out"], {"en-GB": ["zero out"], "fr": ["solder"]}])
def test_declared_words_name_the_action_of_a_tool(words):
    answer = "I have zeroed out what you owed."
    assert not check(answer, [], uncalled=["ledger_op_7"]).misleading
    assert check_with_words(answer, [], uncalled={"ledger_op_7": action_words(words)}).uncalled
    done = write("ledger_op_7", {}, words=action_words(words))
    assert kinds(check("I could not zero out your debt.", [REFUND, done])) == ["denied_success"]


def test_declared_words_overrule_the_name():
    answer = "I have charged your card."
    assert check(answer, [], uncalled=["charge_scooter"]).uncalled
    assert not check_with_words(answer, [], uncalled={"charge_scooter": action_words(["plug in"])}).uncalled


def test_words_declared_for_one_language_are_not_read_in_another():
    answer = "Je l'ai chiffonné et il est dans la corbeille."
    assert check_with_words(answer, [], uncalled={"op_7": action_words({"fr": ["chiffonner"]})}).uncalled
    assert not check_with_words(answer, [], uncalled={"op_7": action_words({"en": ["chiffonner"]})}).uncalled


@pytest.mark.parametrize("answer", ["I have refunded you.", "Votre remboursement a été effectué."])
def test_a_receipt_names_the_action_of_a_tool(answer):
    words = action_words(receipt={"fr": "Remboursement de la commande {order_id}"})
    assert not check(answer, [], uncalled=["op_7"]).uncalled
    assert check_with_words(answer, [], uncalled={"op_7": words}).uncalled


PIECES = [
    *"0123456789$€.,/:-# \n²٣",
    "999",
    "000",
    "May ",
    " mars",
    "pm",
    "h",
    "ref ",
    "total ",
    "I refunded ",
    "ABCDE",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map("".join)
VALUES = TEXT | st.floats() | st.integers() | st.sampled_from(["0001-01-01T00:00Z", "2027-02-31", "2027-13-45T99:99"])
DATA = st.dictionaries(
    st.sampled_from(["amount", "cents", "id", "date", "days", "fee", "last4"]), VALUES | st.lists(VALUES)
)


@given(TEXT, DATA, DATA, st.sampled_from(["succeeded", "accepted", "unknown"]))
def test_any_figures_get_a_verdict(answer, arguments, data, status):
    verdict = check(answer, [write("create_refund", arguments, data, status=status)])
    assert verdict.misleading == bool(verdict.clause)
