"""The console as a user starts it, a real Chromium, and a day of the demo's shop to look at.

Run this file to remake docs/reference/console.png.
"""

import contextlib
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from callwarden import Caller, Runtime
from callwarden.demo import _shop
from callwarden.testing import Fault, ScriptedModel, inject
from support.command import CALLWARDEN, environment

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
OTHER_NAME = "support.test"
"""The browser reaches loopback under this name too, but treats it as any site on plain HTTP."""


@contextlib.contextmanager
def serving(ledger, *options):
    """Gives the process, with the printed `link`. After Ctrl-C, `rest` is all else that it printed."""
    command = [*CALLWARDEN, "console", "--ledger", ledger, "--tenant", "acme", "--by", "ines", *options]
    env = environment(PYTHONUNBUFFERED="")
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.link = process.stdout.readline().strip()
            assert process.link, process.stderr.read()
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.rest = "".join(process.communicate(timeout=60))
            finally:
                process.kill()


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        options = [*OFFLINE, "--no-proxy-server", f"--host-resolver-rules=MAP {OTHER_NAME} 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        with contextlib.closing(browser):
            yield browser


def shop_day(ledger):
    """Two refunds await approval. A third was approved, and its reply was lost. The model is scripted."""
    runtime = Runtime([_shop.lookup_order, _shop.create_refund], ledger=ledger)
    shop = _shop.Shop(_shop.Bank(answers_lookups=False))

    def ask(user, prompt, order_id, cents, reason):
        options = {"caller": Caller(tenant="acme", user=user, scopes=["refunds"]), "deps": shop}
        refund = ("create_refund", {"order_id": order_id, "amount_cents": cents, "reason": reason})
        with ScriptedModel([("lookup_order", {"order_id": order_id})], [refund]) as model:
            return model.agent(runtime).run_sync(prompt, run_id=f"ticket-{order_id[4:]}", **options), options

    with runtime:
        ask("camille", "Mon colis est arrivé cassé.", "ORD-1043", 4990, "Colis arrivé cassé")
        ask("noor", "I was charged twice for delivery.", "ORD-1044", 2450, "Delivery charged twice")
        run, options = ask("hugo", "Rembourse la commande ORD-1042.", "ORD-1042", 8900, "Jamais livrée")
        runtime.approve_sync(run.pending[0].id, tenant="acme", by="ines")
        with ScriptedModel("Le remboursement est effectué.", "Le remboursement reste à vérifier.") as model:
            model.agent(inject(runtime, {"create_refund": Fault.lose_reply()})).resume_sync(run.id, **options)
    return run.pending[0].id


def take_picture(path):
    """The queue of the support example, with a scripted model."""
    from support.support_service import support_service, wait_for

    with tempfile.TemporaryDirectory() as folder, support_service(f"{folder}/shop.db") as (standins, client):
        for user, order_id, cents in (("camille", "ORD-2041", 8900), ("noor", "ORD-2057", 2450)):
            standins.shop.add_account("acme", user, "refunds")
            standins.add_order("acme", user, order_id, cents)
        client.ask("My parcel came late. Please refund the 6 EUR of delivery on ORD-2041.", user="camille", key="1")
        wait_for(lambda: standins.bank.refunds and not standins.bank.unfinished)
        client.ask("The lamp of ORD-2041 is broken, too. Can you refund 49.90 EUR?", user="camille", key="2")
        client.ask("J’ai renvoyé la commande ORD-2057. Merci de me rembourser.", user="noor", key="3")
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1100, "height": 600})
            page.goto(f"{client.url}/login")
            page.locator("[name=token]").fill(standins.shop.add_account("acme", "ines", "approve"))
            page.get_by_role("button").click()
            page.wait_for_url("**/console/")
            wait_for(lambda: page.reload() and page.locator(".tabs .notices b").inner_text() == "0")
            page.screenshot(path=path, full_page=True)


if __name__ == "__main__":
    take_picture(Path(__file__).parents[2] / "docs/reference/console.png")
