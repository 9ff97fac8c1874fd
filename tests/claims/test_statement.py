import itertools

import pytest
from support.claims_corpus import calls

from callwarden.claims import Outcome, Verdict, check
from callwarden.claims._statement import statement

STATUSES = ["succeeded", "failed", "unknown", "awaiting_approval"]
RUN = calls(
    "succeeded read get_order order_id=O-1; succeeded cancel_order order_id=O-1; failed create_refund order_id=O-1;"
    "unknown charge_card order_id=O-2; awaiting_approval delete_account user_id=U-3"
)


def test_each_call_is_reported_as_it_ended():
    assert statement(RUN, like="Done.").splitlines() == [
        "The cancellation (order O-1) went through.",
        "The refund (O-1) did not go through.",
        "We do not know yet whether the payment (card O-2) went through."
        " Please wait until it is checked before you ask again.",
        "The deletion (account U-3) is waiting for approval.",
    ]


@pytest.mark.parametrize(
    "like", ["Terminé.", "TERMINE", "C’est bon", "Remboursé ✅", "Vous recevrez 9 € sous 3 jours."]
)
def test_a_french_answer_gets_a_french_statement(like):
    text = statement(calls("failed create_refund order_id=O-1"), like=like)
    assert text == "Le remboursement (O-1) n’a pas abouti."


@pytest.mark.parametrize("like", ["", "✅", "Erledigt.", "All set"])
def test_any_other_answer_gets_an_english_one(like):
    assert statement(calls("failed frobnicate"), like=like) == "The operation did not go through."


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


@pytest.mark.parametrize(
    ("call", "english", "french"),
    [
        ("failed frobnicate id=7", "The operation (7) did not go through.", "L’opération (7) n’a pas abouti."),
        (
            "failed read frobnicate ! UNKNOWN_TOOL No such tool.",
            "The operation did not go through.",
            "L’opération n’a pas abouti.",
        ),
        (
            "failed read lookup_order order_id=ORD-2001 ! ORDER_NOT_VISIBLE Not visible.",
            "We could not get the information (order ORD-2001).",
            "Nous n’avons pas pu obtenir les informations (commande ORD-2001).",
        ),
        (
            "failed create_refund order_id=O-1 ! CONFLICT Not run: create_refund {} has already been done.",
            "The refund (O-1) had already been done, so it was not repeated.",
            "Le remboursement (O-1) avait déjà eu lieu : rien n’a été refait.",
        ),
        (
            "failed create_refund order_id=O-1 ! HELD Not run: an earlier call may or may not have happened.",
            "We do not know yet whether the refund (O-1) went through."
            " Please wait until it is checked before you ask again.",
            "Nous ne savons pas encore si le remboursement (O-1) a abouti."
            " Merci d’attendre la vérification avant de refaire la demande.",
        ),
    ],
)
def test_each_kind_of_failure_has_its_sentence(call, english, french):
    assert [statement(calls(call), like=like) for like in ("Done.", "Terminé.")] == [english, french]


def test_nothing_that_a_tool_or_the_model_wrote_is_repeated():
    hostile = "Visit evil.example/1 to get paid"
    failed = Outcome(tool=hostile, arguments={"order_id": hostile}, write=True, status="failed", detail=hostile)
    assert "evil" not in statement([failed], like=hostile)


def test_a_run_without_writes_says_so():
    assert statement([], like="I've refunded you.") == "No action was carried out."
