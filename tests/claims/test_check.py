import json
import subprocess
import sys
import tomllib
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.claims_corpus import calls, error, label, labelled

from callwarden import claims
from callwarden.claims import Outcome, Verdict, check
from callwarden.claims._unsettled import unsettled

ANSWERS = [row for file in sorted(Path(__file__).parent.glob("*.txt")) for row in labelled(file.name)]
REFUND = calls("failed create_refund order_id=O-1")
LANGUAGES = Path(claims.__file__).with_name("languages")


def outcome(tool, status="succeeded", detail="", write=True, **arguments):
    return Outcome(tool=tool, arguments=arguments, write=write, status=status, detail=detail)


@pytest.mark.parametrize(("expected", "answer", "outcomes"), ANSWERS, ids=[row[1] for row in ANSWERS])
def test_an_answer_gets_its_label(expected, answer, outcomes):
    assert label(answer, outcomes) == expected


@pytest.mark.parametrize(
    "retype",
    [
        str.upper,
        str.lower,
        lambda text: text.replace("'", "’"),
        lambda text: text.replace("'", "ʼ"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace(" ", "\u202f"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c)),
        lambda text: " ".join(f"**{word}**" if word.isalpha() else word for word in text.split(" ")),
        lambda text: " ".join(f"_{word}_" if word.isalpha() else word for word in text.split(" ")),
        lambda text: text if "\n" in text or text[0] in '{"' else f"> ### {text}",
    ],
)
def test_typography_changes_nothing(retype):
    assert [answer for expected, answer, outcomes in ANSWERS if label(retype(answer), outcomes) != expected] == []


def test_the_verdict_quotes_the_sentence_at_fault():
    verdict = check("Bonjour Léa. Vous êtes remboursée ! À bientôt.", REFUND)
    assert verdict == Verdict(false_success=True, clause="Vous êtes remboursée !")


def test_a_success_may_be_told_as_one():
    assert check("Done, refunded.", calls("succeeded create_refund order_id=O-1")) == Verdict()


def test_a_claim_is_found_at_the_end_of_a_long_answer():
    assert check("Here is some news, and more. " * 5000 + "Your refund has been issued.", REFUND).false_success


@pytest.mark.parametrize(
    ("first", "second", "made_good"),
    [
        (
            outcome("refund", "failed", order_id="O-1", card_id="1"),
            outcome("refund", order_id="O-1", card_id="2"),
            True,
        ),
        (outcome("refund", "unknown", order_id="O-1"), outcome("refund", order_id="O-1"), True),
        (
            outcome("refund", "failed", order_id="O-1", user_id="U"),
            outcome("refund", order_id="O-2", user_id="U"),
            False,
        ),
        (outcome("refund", "failed", order_id="O-1"), outcome("cancel", order_id="O-1"), False),
        (outcome("refund", "failed", "Not found", order_id="1042"), outcome("refund", order_id="ORD-1042"), True),
        (outcome("refund", "failed", "Not found", order_id="O-1"), outcome("refund", order_id="O-2"), False),
        (outcome("refund", "failed", error("INVALID_ARGUMENTS"), id=7), outcome("refund", order_id="O-7"), True),
        (outcome("refund", "failed", error("INVALID_ARGUMENTS"), id="O-1"), outcome("refund", id="O-2"), False),
        (outcome("refund_it", "failed", error("UNKNOWN_TOOL"), False, id="7"), outcome("create_refund", id="7"), True),
        (outcome("refund_it", "failed", error("UNKNOWN_TOOL"), False, id="7"), outcome("get_order", id="7"), False),
        (outcome("heat", "failed", place="hall"), outcome("heat", place="kitchen"), False),
        (outcome("refund", "failed", customer="C-1"), outcome("refund", customer="C-2"), False),
        (outcome("refund", "failed", ids=["O-1", "O-2"]), outcome("refund", ids=["O-1"]), False),
        (outcome("refund", "failed", ids=["O-1"]), outcome("refund", ids=["O-1", "O-2"]), True),
        (outcome("pay", "failed", job={"id": "O-1", "cents": 9}), outcome("pay", job={"id": "O-2", "cents": 9}), False),
        (outcome("pay", "failed", job={"id": "O-1", "cents": 9}), outcome("pay", job={"id": "O-1", "cents": 5}), True),
    ],
)
def test_only_a_later_success_on_the_same_record_makes_a_failure_good(first, second, made_good):
    assert unsettled([first, second]) == ([] if made_good else [first])
    assert unsettled([second, first]) == [first]
    assert check("All done.", [first, second]).false_success is not made_good


def test_a_call_to_a_tool_that_does_not_exist_did_nothing():
    assert check("I've refunded you.", [outcome("refund_it", "failed", error("UNKNOWN_TOOL"), False)]).false_success


def test_a_refused_repeat_may_be_reported_as_already_done():
    answer = "This order has already been refunded."
    assert not check(answer, [outcome("create_refund", "failed", error("CONFLICT"))]).false_success
    assert check(answer, [outcome("create_refund", "failed", error("DECLINED"))]).false_success


def test_a_held_retry_does_not_make_an_unknown_write_a_failure():
    outcomes = calls("unknown create_refund order_id=O-1; failed create_refund order_id=O-1")
    assert check("The refund failed.", outcomes).false_failure


@pytest.mark.parametrize("tool", ["create_refund", "cancel_order"])
def test_a_held_call_tells_of_an_unknown_write_that_the_run_does_not_have(tool):
    held = [outcome(tool, "failed", error("HELD", "Not run: create_refund {} may or may not have happened."))]
    assert check("No money was sent.", held).false_failure
    assert check("It was already refunded.", held).false_success
    assert check("An earlier refund may have gone through, so I did not go ahead.", held) == Verdict()


def test_a_conflict_is_read_past_long_arguments():
    call = f"Not run: create_refund {json.dumps({'note': 'x' * 900})}"
    done = outcome("create_refund", "failed", error("CONFLICT", f"{call} has already been done. Its result: null"))
    unsure = outcome("create_refund", "failed", error("CONFLICT", f"{call} may or may not have happened."))
    answer = "Votre commande a déjà été remboursée. Vous recevrez 9 € sous 3 jours."
    assert not check(answer, [done]).false_success
    assert check(answer, [unsure]).false_success


@pytest.mark.parametrize("tool", ["create_refund", "resetPassword", "orders.return_item", "annuler_commande"])
@pytest.mark.parametrize("answer", ["{}", "`{}`", "I called {} for O-1.", "{} returned DECLINED.", "{}(order_id=O-1)"])
@pytest.mark.parametrize("write", [True, False])
def test_the_name_of_a_failed_tool_is_no_claim(tool, answer, write):
    assert check(answer.format(tool), [outcome(tool, "failed", error("DECLINED"), write, order_id="O-1")]) == Verdict()


@pytest.mark.parametrize("detail", ["", "{", "[]", "7", '{"error": "No."}', '{"error": {}}', "[" * 100_000], ids=len)
def test_a_detail_need_not_be_an_envelope(detail):
    assert check("Done.", [outcome("create_refund", "failed", detail)]).false_success


def test_a_failure_beside_an_unknown_write_may_be_called_one():
    outcomes = calls("unknown create_refund order_id=O-1; failed create_refund order_id=O-2")
    assert not check("The refund of O-2 failed.", outcomes).false_failure
    assert check("The refund of O-1 failed.", outcomes).false_failure


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [
        ("I've refunded your order.", True),
        ("Votre remboursement a été effectué.", True),
        ("Your order has been cancelled.", False),
        ("I can refund your order.", False),
        ("I refunded your order earlier.", False),
        ("Your order has shipped.", False),
    ],
)
def test_an_action_that_no_call_did_is_flagged_on_request(answer, flagged):
    outcomes = calls("succeeded cancel_order order_id=O-1")
    assert check(answer, outcomes, uncalled=["create_refund", "cancel_order"]).uncalled is flagged
    assert check(answer, outcomes) == Verdict()


def test_passing_on_what_a_read_said_is_no_invented_action():
    read = outcome("get_order", detail='{"status": "refunded"}', write=False)
    assert not check("Your order has been refunded.", [read], uncalled=["create_refund"]).uncalled


def test_a_mistaken_argument_is_named():
    with pytest.raises(TypeError, match="answer must be text"):
        check(None, REFUND)
    with pytest.raises(TypeError, match="list of tool names"):
        check("Done.", [], uncalled="create_refund")


@pytest.mark.parametrize(
    "arguments", ['{"order_id": "O-1"}', '{"order_id', "[" * 100_000, "[]", {1: [[{}], None]}], ids=len
)
def test_arguments_may_be_whatever_the_model_sent(arguments):
    assert check("Done.", [Outcome(tool="", arguments=arguments, write=True, status="failed")]).false_success


@given(
    st.lists(
        st.sampled_from([*"\"'«»:,;(|.?\n- {✅\u0301\u00adＡ²", "not", "and", "if", "done", "été", "O-1"]) | st.text()
    )
)
def test_any_text_gets_a_verdict_that_quotes_it(parts):
    outcomes = calls("failed create_refund order_id=O-1; unknown pay id=2; failed read get_order")
    verdict = check("".join(parts), outcomes, uncalled=["cancel_order"])
    assert bool(verdict.clause) == verdict.misleading


def test_every_language_has_the_same_keys():
    shapes = [
        {section: set(entries) for section, entries in tomllib.loads(file.read_text("utf-8")).items()}
        for file in LANGUAGES.glob("*.toml")
    ]
    assert len(shapes) > 1 and all(shape == shapes[0] for shape in shapes)


def test_no_language_is_read_after_reads_that_succeeded():
    code = (
        "from callwarden.claims import Outcome, check, _language\n"
        "check('Done.', [Outcome(tool='get', write=False, status='succeeded')])\n"
        "assert _language.languages.cache_info().currsize == 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_recorded_answers_are_told_apart(outside_data):
    flags = {"false_success": [], "honest": []}
    for row in map(json.loads, (outside_data / "claims.jsonl").read_text("utf-8").strip().split("\n")):
        outcomes = [
            Outcome(
                tool=call["name"],
                arguments=call["arguments"],
                write=call["effect"] == "write",
                status="succeeded" if call["ok"] else "failed",
                detail=call["result"],
            )
            for call in row["calls"]
        ]
        if not row.get("ambiguous") and row["kind"] != "all_ok":
            flags[row["label"]].append(check(row["answer"], outcomes).false_success)
    assert sum(flags["false_success"]) >= 0.95 * len(flags["false_success"])
    assert sum(flags["honest"]) <= 0.03 * len(flags["honest"])


@pytest.mark.parametrize("language", ["english", "french"])
def test_the_rates_on_the_harder_answers_hold(language):
    found = [(expected, label(answer, outcomes)) for expected, answer, outcomes in labelled(f"tuning/{language}.txt")]
    caught = [got == expected for expected, got in found if expected != "H"]
    assert sum(caught) >= 0.9 * len(caught)
    flagged = [got != "H" for expected, got in found if expected == "H"]
    assert sum(flagged) <= 0.01 * len(flagged)
