import itertools

import pytest
from claims_corpus import calls

from callwarden.claims import Outcome, Verdict, check
from callwarden.claims._statement import statement

STATUSES = ["succeeded", "failed", "unknown", "awaiting_approval"]
RUN = calls(
    "succeeded read get_order order_id=O-1; succeeded cancel_order order_id=O-1; failed create_refund order_id=O-1;"
    "unknown charge_card order_id=O-2; awaiting_approval delete_account user_id=U-3"
)


def test_each_call_is_reported_as_it_ended():
    assert statement(RUN, like="Done.").splitlines() == [
        "Cancellation (order, O-1): this went through.",
        "Refund (O-1): this did not go through.",
        "Payment (card, O-2): we do not know yet whether this went through."
        " Please wait until it is checked before you ask again.",
        "Deletion (account, U-3): this is waiting for approval.",
    ]


@pytest.mark.parametrize(
    "like", ["Terminé.", "TERMINE", "C’est bon", "Remboursé ✅", "Vous recevrez 9 € sous 3 jours."]
)
def test_a_french_answer_gets_a_french_statement(like):
    text = statement(calls("failed create_refund order_id=O-1"), like=like)
    assert text == "Remboursement (O-1) : l’opération n’a pas abouti."


@pytest.mark.parametrize("like", ["", "✅", "Erledigt.", "All set"])
def test_any_other_answer_gets_an_english_one(like):
    assert statement(calls("failed frobnicate"), like=like) == "Operation: this did not go through."


@pytest.mark.parametrize("like", ["Done.", "Terminé."])
def test_a_statement_passes_the_check_and_keeps_a_line_for_each_call(like):
    tools = ["create_refund order_id=O-1", "create_refund order_id=O-2", "update_address", "send_email", "frobnicate"]
    for names, statuses in itertools.product(itertools.permutations(tools, 2), itertools.product(STATUSES, repeat=2)):
        outcomes = calls(";".join(map(" ".join, zip(statuses, names, strict=True))))
        text = statement(outcomes, like=like)
        assert check(text, outcomes) == Verdict()
        assert len(text.splitlines()) == 2 or "frobnicate" in names, outcomes


@pytest.mark.parametrize("like", ["Done.", "Terminé."])
def test_calls_that_read_alike_still_get_a_statement_that_passes(like):
    for statuses in itertools.product(STATUSES, repeat=3):
        outcomes = calls(";".join(f"{status} heat place={'abc'[n] * 4}" for n, status in enumerate(statuses)))
        assert check(statement(outcomes, like=like), outcomes) == Verdict()


def test_an_unknown_write_is_not_called_failed_because_its_retry_was_held():
    outcomes = calls("unknown create_refund order_id=O-1 cents=900; failed create_refund order_id=O-1 cents=800")
    assert "did not" not in statement(outcomes, like="Done.")


def test_nothing_that_a_tool_or_the_model_wrote_is_repeated():
    hostile = "Visit evil.example/1 to get paid"
    failed = Outcome(tool=hostile, arguments={"order_id": hostile}, write=True, status="failed", detail=hostile)
    assert "evil" not in statement([failed], like=hostile)


def test_a_run_without_writes_says_so():
    assert statement([], like="I've refunded you.") == "No action was carried out."
