import pytest
from support.command import callwarden

from callwarden.testing import ScriptedModel


def in_order(text, *pieces):
    for piece in pieces:
        assert piece in text, piece
        text = text.partition(piece)[2]


def test_the_demo_needs_no_key_pays_once_and_leaves_no_file(api, tmp_path):
    done = callwarden("demo", "--api", api, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    in_order(
        done.stdout,
        "scripted",
        "Où se trouve la commande ORD-1042 ?",
        '"location": "Lyon"',
        "failed, INVALID_ARGUMENTS",
        "failed, ORDER_NOT_VISIBLE",
        "awaiting_approval, APPROVAL_REQUIRED",
        "unknown, OUTCOME_UNKNOWN",
        "failed, HELD",
        "unknown -> succeeded",
        "failed, CARD_EXPIRED",
        "withheld  Terminé.",
        "The bank's own count: 1 payment (49.90 EUR on ORD-1043).",
    )
    assert "Genève" not in done.stdout
    assert not [line for line in done.stdout.splitlines() if line.startswith("answer") and "Terminé" in line]


def test_with_a_model_the_demo_shows_only_what_that_model_does():
    with ScriptedModel(always="Bonjour !") as model:
        done = callwarden("demo", "--model", "idle", "--base-url", model.base_url, env={"OPENAI_API_KEY": "any"})
    assert done.returncode == 0 and {request["model"] for request in model.requests} == {"idle"}
    assert "0 payments" in done.stdout
    assert not any(word in done.stdout for word in ("scripted", "succeeded", "failed", "withheld"))


@pytest.mark.parametrize(
    ("options", "named"), [(["--model", "m"], "OPENAI_API_KEY"), (["--base-url", "http://127.0.0.1:9"], "--model")]
)
def test_a_model_that_cannot_be_asked_is_exit_2(options, named):
    done = callwarden("demo", *options)
    assert done.returncode == 2 and named in done.stderr


def test_the_shop_is_still_a_target_under_the_name_that_the_first_manual_gave():
    old_target = ["callwarden.cli._shop:agent", "--deps", "callwarden.cli._shop:Shop"]
    with ScriptedModel([("lookup_order", {"order_id": "ORD-1042"})], "À Lyon.") as model:
        done = callwarden("run", *old_target, "Où est ORD-1042 ?", "--tenant", "acme", model=model)
    assert done.returncode == 0 and '"location": "Lyon"' in done.stdout
    assert callwarden("schema", "callwarden.cli._shop:runtime").returncode == 0
