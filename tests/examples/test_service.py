"""The whole support example: refunds from the request to the bank's last word, the console's login, and the command."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.support_service import Client, support_service, wait_for

from callwarden import Runtime

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class Service:
    def __init__(self, standins, client, runtime):
        self.standins, self.client, self.runtime = standins, client, runtime
        self.bank, self.chat, self.shop = standins.bank, standins.chat, standins.shop

    def state(self, operation_id):
        return self.runtime.operation_sync(operation_id, tenant="acme").state

    def paid(self):
        return [refund["amount"] for refund in self.bank.refunds]

    def receipts(self):
        """All that the customer was sent in the chat, with plain spaces."""
        return [" ".join(text.split()) for message in self.chat.messages for text in message.receipts]

    def team_was_told(self, kind):
        return [message.text for message in self.chat.messages if message.text.startswith(kind)]

    def send_event(self, refund, **headers):
        body = json.dumps({"type": "refund.updated", "data": {"object": refund}})
        return self.client.http.post("/webhooks/bank", content=body, headers=self.bank.sign("evt_1", body) | headers)


def serve(ledger):
    with support_service(ledger) as (standins, client), Runtime([], ledger=ledger) as runtime:
        yield Service(standins, client, runtime)
    standins.model.assert_finished()


@pytest.fixture
def service(sqlite):
    yield from serve(sqlite)


@pytest.fixture
def service_on_each_database(ledger):
    yield from serve(ledger)


def test_an_approved_refund_is_settled_by_the_webhook_and_told_in_french(service_on_each_database):
    service = service_on_each_database
    action = "Remboursement de 49,90 € sur la commande ORD-1042"
    service.bank.is_paused = True
    run = service.client.ask("Rembourse la commande ORD-1042.", locale="fr")
    [pending] = run["pending"]
    assert " ".join(run["receipts"][0]["text"].split()) == f"{action} : en attente d’approbation."
    [request] = wait_for(lambda: service.team_was_told("operation.awaiting_approval"))
    assert request.endswith(f"49.90 EUR on order ORD-1042, {service.client.url}/console/operations/{pending['id']}")
    assert service.paid() == []

    assert service.client.decide(pending["id"]).status_code == 200
    assert wait_for(service.receipts)[0].startswith(f"{action} : traitement en cours")
    assert service.state(pending["id"]) == "accepted"

    # The worker's own questions to the bank now find nothing, so only the webhook can settle the refund.
    service.shop.orders["acme", "customer-1", "ORD-1042"]["payment_id"] = "pay_other"
    service.bank.is_paused = False
    wait_for(lambda: f"{action} : c’est fait. Référence : re_1001." in service.receipts())
    assert service.client.ask("Rembourse la commande ORD-1042.", locale="fr")["receipts"][0]["status"] == "succeeded"
    assert service.paid() == [4990]


@pytest.mark.parametrize(
    ("course", "state"),
    [
        ("early", "succeeded"),
        ("twice", "succeeded"),
        ("out_of_order", "succeeded"),
        ("silent", "succeeded"),
        ("fails", "failed"),
        ("fails_after_success", "failed"),
        ("failure_overtakes_success", "failed"),
    ],
)
def test_the_customer_learns_the_banks_last_word_however_it_comes(service, course, state):
    service.standins.add_order("acme", "customer-1", "ORD-3000", 1200, course=course)
    [receipt] = service.client.ask("Refund order ORD-3000.", locale="en")["receipts"]
    wait_for(lambda: not service.bank.unfinished and service.state(receipt["operation_id"]) == state)
    last_word = "done. Reference: re_1001." if state == "succeeded" else "The bank could not pay it to your card."
    wait_for(lambda: any(text.endswith(last_word) for text in [receipt["text"], *service.receipts()]))
    assert service.paid() == [1200]


@pytest.mark.parametrize("revocation", ["account", "scope"])
def test_a_user_who_is_revoked_before_the_approval_does_not_pay(service, revocation):
    [pending] = service.client.ask("Refund order ORD-1042.")["pending"]
    if revocation == "account":
        del service.shop.accounts["acme", "customer-1"]
    else:
        service.shop.accounts["acme", "customer-1"]["scopes"] = []
    service.client.decide(pending["id"])
    wait_for(lambda: service.team_was_told("run.finished"))
    assert service.paid() == [] and service.state(pending["id"]) not in ("approved", "running")


def test_the_rule_the_limits_and_the_bank_each_refuse_with_a_receipt(service):
    def receipt(key, message, user="customer-1"):
        return " ".join(each["text"] for each in service.client.ask(message, key=key, user=user)["receipts"])

    assert receipt("a", "Refund order ORD-1048.").endswith("The order has not been delivered yet.")
    assert receipt("b", "Rembourse la commande ORD-1048.").endswith("La commande n’a pas encore été livrée.")
    assert receipt("c", "Refund 0.20 EUR of order ORD-1043.").endswith("The bank could not pay it to your card.")
    assert "done" in receipt("d", "Refund 10 EUR of order ORD-1043.")
    assert receipt("e", "Refund €6 of order ORD-1043.").endswith("It would exceed a limit.")
    assert receipt("f", "Refund 10,01 € of order ORD-1044.").endswith("waiting for approval.")
    service.shop.add_account("acme", "customer-2", "refunds")
    assert receipt("g", "Refund order ORD-1043.", user="customer-2") == ""
    assert service.paid() == [1000]


def test_a_webhook_that_is_forged_or_about_another_operation_changes_nothing(service):
    service.bank.is_paused = True
    operation_id = service.client.ask("Refund 5 EUR of order ORD-1042.")["receipts"][0]["operation_id"]
    failed = service.bank.refunds[0] | {"status": "failed"}
    for signature in ("v1,AAAA", "v1,A", "nonsense", ""):
        assert service.send_event(failed, **{"webhook-signature": signature}).status_code == 400
    assert service.client.http.post("/webhooks/bank", json={}).status_code == 400
    for metadata in (
        {},
        {"operation_id": "op_0", "tenant": "acme"},
        {"operation_id": operation_id, "tenant": "globex"},
    ):
        assert service.send_event(failed | {"metadata": metadata}).status_code == 204
    assert service.state(operation_id) == "accepted"
    assert service.send_event(failed).status_code == 204 and service.state(operation_id) == "failed"


def test_a_notice_waits_out_an_outage_of_the_chat(service):
    service.chat.is_down = True
    service.client.ask("Refund order ORD-1042.")
    wait_for(lambda: service.chat.refused)
    service.chat.is_down = False
    assert len(wait_for(lambda: service.team_was_told("operation.awaiting_approval"))) == 1


def test_the_console_opens_only_to_an_approver_who_has_signed_in(service):
    http, tokens = service.client.http, service.shop.tokens
    service.client.ask("Refund order ORD-1042.")
    assert http.get("/console/").status_code in (401, 403)
    for token in ("wrong", "é", tokens["customer-1"]):
        assert http.post("/login", data={"token": token}).status_code == 401
    form = {"token": tokens["approver-1"]}
    assert http.post("/login", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert "Refund 49.90 EUR on order ORD-1042" in http.post("/login", data=form, follow_redirects=True).text
    del service.shop.accounts["acme", "approver-1"]
    assert http.get("/console/").status_code in (401, 403)


def test_one_command_starts_it_all_with_no_key(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "examples.support", "--port", str(port)]
    refusal = subprocess.run([*command, "--model", "any"], cwd=ROOT, capture_output=True, text=True)
    assert refusal.returncode == 2 and "--model needs OPENAI_API_KEY" in refusal.stderr

    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output) as process:
        try:
            wait_for(lambda: "startup complete" in log.read_text())
            client = Client(f"http://127.0.0.1:{port}", dict(re.findall(r"Token of (.*): (.*)", log.read_text())))
            with client.http:
                wait_for(client.is_up)
                client.decide(client.ask("Refund order ORD-1042.")["pending"][0]["id"])
            wait_for(lambda: "Refund of €49.90 on order ORD-1042: done." in log.read_text())
        finally:
            process.terminate()
    assert process.returncode == 0 and "Model: scripted" in log.read_text() and "Traceback" not in log.read_text()
