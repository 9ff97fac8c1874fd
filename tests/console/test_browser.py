"""The console in a real Chromium, as the support example mounts it behind its cookie login. The model is scripted.

Each test runs twice: with a mouse at a desktop's width on SQLite, and with touch at a phone's width on PostgreSQL. The
test of the layout takes both widths on each.
"""

import csv
import re
import shutil
import uuid
from pathlib import Path

import pytest
from support.console import OTHER_NAME, chromium
from support.mounted_console import Shop
from support.operations import HOSTILE
from support.support_service import support_service, wait_for

from callwarden import ModelError
from callwarden.console.pages._lists import QUEUE_CARDS
from callwarden.testing import Step

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="put chromium on PATH")]

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

# Whatever a person could not read or use: text below the contrast of WCAG AA, a field with no label, sideways scroll,
# an id that is broken at its hyphen and, on a phone, a target that is smaller than a fingertip.
FLAWS = """isPhone => {
  const channels = color => color.match(/[\\d.]+/g).map(Number);
  const light = color => channels(color).slice(0, 3)
    .map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = e => (c => channels(c)[3] === 0 ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
  const faint = [...document.body.querySelectorAll("*")].filter(e => {
    const ratio = light(getComputedStyle(e).color) / light(behind(e));
    return [...e.childNodes].some(n => n.nodeType === 3 && n.data.trim()) && Math.max(ratio, 1 / ratio) < 4.5;
  });
  const unlabelled = [...document.querySelectorAll("input:not([type=hidden]), textarea, select")
    ].filter(e => !e.labels.length);
  const wide = [...document.querySelectorAll("html, .card")].filter(e => e.scrollWidth > e.clientWidth);
  const small = [...document.querySelectorAll("a:not(.skip), button, summary, fieldset label")].filter(e => {
    const box = e.getBoundingClientRect();
    return isPhone && e.checkVisibility() && (box.height < 43.5 || box.width < 43.5);
  });
  const broken = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const id of texts.currentNode.data.matchAll(/ORD-\\d{4}/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, id.index), range.setEnd(texts.currentNode, id.index + 8);
    if (new Set([...range.getClientRects()].map(box => box.top)).size > 1)
      broken.push(texts.currentNode.parentNode);
  }
  return [...faint, ...unlabelled, ...wide, ...small, ...broken].map(e => e.outerHTML.slice(0, 100));
}"""


class Team:
    """One tenant of the running service, so that each test has queues of its own."""

    def __init__(self, browser, standins, client, shop, device):
        self.browser, self.standins, self.client, self.shop, self.device = browser, standins, client, shop, device
        self.tenant, self.url = uuid.uuid4().hex[:8], f"{client.url}/console"
        self.contexts, self.trouble = [], []

    def sign_in(self, name="ines", scope="approve", host="127.0.0.1", **options):
        context = self.browser.new_context(**{**self.device, **options})
        self.contexts.append(context)
        context.on("dialog", lambda dialog: (self.trouble.append(dialog.message), dialog.dismiss()))
        context.on("weberror", lambda error: self.trouble.append(error.error))
        context.on("console", lambda said: "Content Security" in said.text and self.trouble.append(said.text))
        context.on("request", lambda sent: sent.url.startswith(f"http://{host}:") or self.trouble.append(sent.url))
        page = context.new_page()
        self.set_speed(page, 100)
        page.goto(f"{self.client.url}/login".replace("127.0.0.1", host))
        page.locator("[name=token]").fill(self.standins.shop.add_account(self.tenant, name, scope, "refunds"))
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("**/console/")
        return page

    def set_speed(self, page, rate):
        """Of the clock that keeps a new button from being hit. At 0 it stands still, however slow the machine is."""
        if not hasattr(page, "devtools"):
            page.devtools = page.context.new_cdp_session(page)
            page.devtools.send("Animation.enable")
        page.devtools.send("Animation.setPlaybackRate", {"playbackRate": rate})

    def press(self, page, target):
        """At its centre, at once, whatever is there."""
        target.scroll_into_view_if_needed()
        box = target.bounding_box()
        press = page.touchscreen.tap if self.device is PHONE else page.mouse.click
        press(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def ask(self, order_id, cents=4990, *, user="camille", words="Please refund order {}."):
        """A customer's request, through the service. Gives its operation's id."""
        self.standins.shop.add_account(self.tenant, user, "refunds")
        self.standins.add_order(self.tenant, user, order_id, cents)
        return self.client.ask(words.format(order_id), user=user, key=uuid.uuid4().hex)["pending"][0]["id"]

    def get(self, id):
        return self.shop.get(id, self.tenant)

    def decisions(self, id):
        return [(decision.action, decision.by) for decision in self.get(id).decisions if decision.by]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as started:
        yield started


@pytest.fixture(scope="module", params=["sqlite-desktop", "postgres-phone"])
def service(request, tmp_path_factory):
    """`Shop` stands for another application on the same ledger, which makes what the example's bank never does."""
    on_sqlite = request.param.startswith("sqlite")
    ledger = (
        str(tmp_path_factory.mktemp("console") / "ledger.db")
        if on_sqlite
        else request.getfixturevalue("module_postgres")
    )
    with (shop := Shop(ledger)).runtime, support_service(ledger) as (standins, client):
        yield standins, client, shop, DESKTOP if on_sqlite else PHONE


@pytest.fixture
def team(browser, service):
    """Fails the test on a dialog, an error of the script, a refusal by the page's policy, or a request elsewhere."""
    made = Team(browser, *service)
    yield made
    for context in made.contexts:
        context.close()
    made.standins.bank.is_paused = made.standins.chat.is_down = False
    assert not made.trouble


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_second_half_of_a_double_click_decides_nothing_on_the_page_that_the_first_half_opened(team):
    first, second = team.ask("ORD-2001"), team.ask("ORD-2002")
    page = team.sign_in()
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.get_by_role("link", name="All operations").click()
    team.set_speed(page, 0)
    with page.expect_navigation():
        team.press(page, page.get_by_role("link", name="Refund 49.90 EUR on order ORD-2001"))
    for id in (first, second):  # The first is opened from the list, and the second by the approval of the first.
        approve = button(page, "Approve")
        approve.evaluate("button => button.getAnimations()[0].currentTime = 600")  # Slower than any double click.
        team.press(page, approve)
        approve.evaluate("button => button.getAnimations()[0].finish()")
        assert not any(id in url.partition("?")[0] for url in posts) and not team.decisions(id)
        with page.expect_navigation():
            team.press(page, approve)
        assert team.decisions(id) == [("approved", "ines")]


def test_a_double_click_on_approve_is_one_approval_by_you_and_the_bank_pays_once(team):
    first, second = team.ask("ORD-2001"), team.ask("ORD-2002")
    page = team.sign_in()
    button(page, "Approve").first.click(trial=True)
    team.set_speed(page, 0)
    button(page, "Approve").first.dblclick(delay=60)
    expect(page.get_by_role("status")).to_contain_text(re.compile("Approved by you.*ORD-2001"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("ORD-2002")
    wait_for(lambda: team.get(first).state == "succeeded")
    assert (team.decisions(first), team.decisions(second)) == ([("approved", "ines")], [])
    assert sum(first in str(refund) for refund in team.standins.bank.refunds) == 1


def test_a_reason_takes_lines_and_outlasts_back_a_refusal_and_a_reload(team):
    id = team.ask("ORD-2001")
    page = team.sign_in()
    reason = page.get_by_label("Reason to deny")
    page.get_by_text("Deny…").click()
    reason.press_sequentially("Déjà payé.\nVoir hier.")
    page.get_by_role("link", name="Read the run").click()
    expect(page.get_by_text("Please refund order")).to_be_visible()
    page.go_back()
    expect(reason).to_have_value("Déjà payé.\nVoir hier.")

    reason.fill("x" * 2001)
    button(page, "Deny").click()
    expect(page.get_by_role("alert")).to_contain_text("2,001 characters")
    page.wait_for_url(f"**/operations/{id}?*")
    assert page.reload().request.method == "GET"
    expect(reason).to_have_value("x" * 2001)

    reason.fill("Déjà payé.\nVoir hier.")
    button(page, "Deny").click()
    page.get_by_role("status").get_by_role("link").click()
    expect(page.locator(".remark")).to_be_visible()
    assert page.locator(".remark").inner_text() == team.get(id).decisions[0].reason == "Déjà payé.\nVoir hier."
    page.get_by_role("link", name=team.get(id).run_id).click()
    expect(page.locator(".writes")).to_contain_text("Denied")
    expect(page.get_by_text("Awaiting approval", exact=True)).to_have_count(0)


def test_two_colleagues_on_one_request_each_see_what_the_other_did(team):
    id = team.shop.pending(tenant=team.tenant)  # No worker runs this one, so its approval can be taken back.
    ines, omar = team.sign_in(), team.sign_in("omar")
    omar.get_by_text("Deny…").click()
    omar.get_by_label("Reason to deny").fill("Suspicious")
    button(ines, "Approve").click()
    expect(ines.get_by_role("status")).to_contain_text("Approved by you")
    button(omar, "Deny").click()
    expect(omar.get_by_role("alert")).to_contain_text(re.compile("Nothing was changed.*by ines.*Suspicious", re.S))
    expect(omar.get_by_text("Taking an approval back is a final denial")).to_be_visible()
    button(omar, "Deny").click()
    expect(omar.get_by_role("status")).to_contain_text("Denied by you")
    ines.reload()
    expect(ines.get_by_role("alert")).to_contain_text(re.compile("changed since your decision.*Denied by omar", re.S))
    assert team.get(id).decisions[-1].reason == "Suspicious"


def test_an_amount_is_changed_beside_the_customers_words_and_the_limits(team):
    id = team.ask("ORD-2001", words="The vase of {} came chipped, please refund it.")
    page = team.sign_in()
    expect(page.get_by_role("article")).to_contain_text(re.compile("came chipped.*order total.*4,990 left", re.S))
    page.get_by_text("Change the arguments…").click()
    page.get_by_label("amount_cents").fill("2500")
    expect(button(page, "Approve")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Refund 25.00 EUR on order")).to_be_visible()
    assert not team.decisions(id)
    button(page, "Approve with these changes").click()
    wait_for(lambda: team.get(id).state == "succeeded")
    assert [refund["amount"] for refund in team.standins.bank.refunds if id in str(refund)] == [2500]


def test_resolving_takes_a_choice_a_sentence_and_a_click(team):
    id = team.shop.unknown(tenant=team.tenant)
    page = team.sign_in()
    page.get_by_role("link", name="Outcome unknown 1").click()
    page.get_by_role("link", name="Check and resolve").click()
    button(page, "Resolve").click()
    page.get_by_role("radio", name="It happened.").check()
    page.keyboard.press("Enter")
    page.get_by_label("Note").fill("The bank confirmed it by phone.")
    assert team.get(id).state == "unknown"
    button(page, "Resolve").click()
    expect(page.get_by_role("status")).to_contain_text("Resolved by you")
    assert (team.get(id).result, team.get(id).decisions[0].note) == (None, "The bank confirmed it by phone.")


def test_deciding_all_of_page_2_leads_on_to_the_rest(team):
    ids = [team.shop.pending(tenant=team.tenant) for _ in range(QUEUE_CARDS + 2)]
    page = team.sign_in()
    expect(page.get_by_role("link", name=f"Awaiting approval {len(ids)}")).to_be_visible()
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("link", name="Previous page")).to_be_visible()
    second_page = page.url
    for following in (ids[-1], ids[0]):
        button(page, "Approve").first.click()
        page.wait_for_url(f"**/operations/{following}?*")
    page.goto(second_page)
    expect(page.get_by_role("article")).to_have_count(QUEUE_CARDS)


def test_searching_and_following_links(team):
    id = team.ask("ORD-2001", user="Zoé")
    team.ask("ORD-2002", user="hugo")
    page = team.sign_in()
    search(page, "ord-2001")
    expect(page.locator("tbody tr")).to_have_count(2)  # The operation, and the run that proposed it.
    expect(page.get_by_role("link", name="hugo")).to_have_count(0)
    page.get_by_role("link", name="Zoé").first.click()
    page.get_by_role("link", name="Please refund order ORD-2001.").click()
    expect(page.get_by_text("Call to lookup_order")).to_be_visible()
    search(page, id.upper())
    page.get_by_role("link", name="order:ORD-2001").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Resource order:ORD-2001")


def test_accepted_refunds_undelivered_notices_and_interrupted_runs_are_in_sight(team):
    team.standins.bank.is_paused = team.standins.chat.is_down = True
    id = team.ask("ORD-2001")
    with pytest.raises(ModelError):
        team.shop.chat("Anybody there?", Step.error(400), tenant=team.tenant)
    page = team.sign_in()
    button(page, "Approve").click()
    wait_for(lambda: team.get(id).state == "accepted")
    for tab, shown in (("interrupted", "Anybody there?"), ("notices", "operation.awaiting_approval")):
        page.locator(f".tabs .{tab}").click()
        expect(page.get_by_role("link", name=shown)).to_be_visible()
    page.get_by_role("link", name="Accepted, not final 1").click()
    page.get_by_role("link", name="Open").click()
    button(page, "Ask the service").click()
    expect(page.get_by_role("status")).to_contain_text("no final answer")


def test_each_role_gets_only_its_own_buttons(team):
    team.ask("ORD-2001", 3000, user="noor"), team.ask("ORD-2002", 4990)
    for name, scope, count, why in (
        ("ada", "audit", 0, "read-only"),
        ("jules", "approve_small", 1, "beyond what you may decide"),
        ("noor", "approve", 1, "your own request"),
    ):
        page = team.sign_in(name, scope)
        expect(button(page, "Approve")).to_have_count(count)
        expect(page.get_by_text(why).first).to_be_visible()


def test_a_form_on_another_site_and_a_closed_account_change_nothing(team):
    id = team.ask("ORD-2001")
    page = team.sign_in()
    other = page.context.new_page()
    other.goto(f"{team.standins.url}/missing")  # Another port of this host, so the browser does send the cookie.
    form = f'<form method="post" action="{team.url}/operations/{id}/approve">'
    other.set_content(f'{form}<button name="seen" value="awaiting_approval.0.0">Win</button></form>')
    with other.expect_response("**/approve") as answer:
        button(other, "Win").click()
    assert answer.value.status == 403 and "support_session" in answer.value.request.header_value("cookie")

    page.get_by_text("Deny…").click()
    page.get_by_label("Reason to deny").fill("My words")
    del team.standins.shop.accounts[team.tenant, "ines"]
    button(page, "Deny").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("not signed in.*My words.*Sign in", re.S))
    assert not team.decisions(id)


def test_a_french_reader_gets_french_their_own_time_and_an_export_in_it(team):
    created = team.get(team.ask("ORD-2001")).created_at
    page = team.sign_in(locale="fr-FR", timezone_id="Indian/Reunion")
    page.get_by_role("link", name="Toutes les opérations").click()
    expect(page.locator("time")).to_contain_text(f"{(created.hour + 4) % 24}:{created:%M:%S} UTC+4")
    page.get_by_role("link", name="Export").click()
    expect(page.get_by_label("Fuseau horaire")).to_have_value("Indian/Reunion")
    with page.expect_download() as download:
        button(page, "Télécharger le CSV").click()
    [row] = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert row["time"].endswith("+04:00") and row["resource"] == "order:ORD-2001"


def test_a_request_can_be_approved_without_the_script_under_a_host_name_on_plain_http(team):
    id = team.ask("ORD-2001")
    page = team.sign_in(host=OTHER_NAME, java_script_enabled=False)
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved by you")
    assert team.decisions(id) == [("approved", "ines")]


@pytest.mark.parametrize(
    "options",
    [
        {**DESKTOP, "has_touch": False, "is_mobile": False},
        {**PHONE, "viewport": {"width": 320, "height": 640}, "locale": "fr", "color_scheme": "dark"},
    ],
    ids=["wide", "narrow"],
)
def test_every_page_can_be_read_and_used_whatever_is_stored(team, options):
    shop, of_team = team.shop, {"tenant": team.tenant}
    team.standins.chat.is_down = True
    shop.refund("ORD-2001", reason=" ".join("x" * n + " ORD-2001" for n in range(12)), **of_team)
    hostile = shop.pending(HOSTILE[:-1], reason="x" * 900, user=HOSTILE, run_id=HOSTILE, **of_team)
    ids = [team.ask("ORD-2001"), hostile, shop.unknown(**of_team)]
    page = team.sign_in(**options)
    lists = [
        "/",
        "/?state=unknown",
        "/notices",
        "/interrupted",
        "/operations",
        "/operations?q=camille",
        "/export",
        "/x",
    ]
    for path in (*lists, *(f"/operations/{id}{part}" for id in ids for part in ("", "/run"))):
        page.goto(team.url + path)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate(FLAWS, options["is_mobile"]) == [], path
        assert page.locator("h1").count() == 1 and page.locator("script").count() == 1
