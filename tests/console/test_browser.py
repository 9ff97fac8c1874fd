"""The console in a real Chromium."""

import shutil
from types import SimpleNamespace

import pytest
from support.console import chromium, serving, shop_day
from support.operations import Books

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="put chromium on PATH")

# Whatever a person could not read or use: text below the contrast of WCAG AA, a field with no label, sideways scroll.
FLAWS = """() => {
  const channels = color => color.match(/[\\d.]+/g).map(Number);
  const light = color => channels(color).slice(0, 3)
    .map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = e => (c => channels(c)[3] === 0 ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
  const faint = [...document.body.querySelectorAll("*")].filter(e => {
    const ratio = light(getComputedStyle(e).color) / light(behind(e));
    return [...e.childNodes].some(n => n.nodeType === 3 && n.data.trim()) && Math.max(ratio, 1 / ratio) < 4.5;
  });
  const unlabelled = [...document.querySelectorAll("input:not([type=hidden]), textarea")].filter(e => !e.labels.length);
  const wide = [...document.querySelectorAll("html, .card")].filter(e => e.scrollWidth > e.clientWidth);
  return [...faint, ...unlabelled, ...wide].map(e => e.outerHTML.slice(0, 100));
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    unknown = shop_day(ledger := str(tmp_path_factory.mktemp("console") / "ledger.db"))
    expect.set_options(timeout=30_000)
    with (books := Books(ledger)).runtime, serving(ledger) as console, chromium() as browser:
        yield SimpleNamespace(books=books, link=console.link, browser=browser, unknown=unknown)


@pytest.fixture
def page(site):
    """Fails the test on a dialog, a refusal by the page's policy, a request elsewhere, or a Referer."""
    trouble, requests = [], []
    with site.browser.new_context() as context:
        context.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda message: trouble.append(message.text))
        context.on("request", lambda request: requests.append((request.url, request.headers.get("referer"))))
        yield context.new_page()
        assert not context.cookies()
    assert not trouble
    assert all(url.startswith(site.link.partition("?")[0]) and not referer for url, referer in requests)


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def test_a_double_click_approves_once_and_never_the_next_operation(site, page):
    first, second = site.books.pending("ORD-A1"), site.books.pending("ORD-A2")
    page.goto(site.link)
    card(page, "ORD-A1").get_by_role("button", name="Approve").dblclick(delay=60)
    expect(page.get_by_text("Approved by ines")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)
    assert [(d.action, d.by) for d in site.books.get(first).decisions] == [("approved", "ines")]
    assert not site.books.get(second).decisions
    page.get_by_role("link", name="Back to review").click()
    expect(card(page, "ORD-A2")).to_be_visible()
    expect(card(page, "ORD-A1")).to_have_count(0)


def test_enter_in_the_reason_denies_and_a_stale_tab_cannot_approve(site, page):
    id, other = site.books.pending("ORD-B"), page.context.new_page()
    page.goto(site.link), other.goto(site.link)
    card(page, "ORD-B").get_by_label("Reason to deny").fill("Déjà remboursée")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Your decision is recorded")
    card(other, "ORD-B").get_by_role("button", name="Approve").click()
    expect(other.get_by_role("alert")).to_contain_text("changed nothing")
    expect(other.get_by_text("Denied by ines")).to_be_visible()
    assert [(d.action, d.reason) for d in site.books.get(id).decisions] == [("denied", "Déjà remboursée")]


def test_an_approval_can_be_taken_back_until_it_runs(site, page):
    site.books.runtime.approve_sync(id := site.books.pending(), tenant="acme", by="omar")
    page.goto(site.link.replace("/?", f"/operations/{id}?"))
    page.get_by_text("Take the approval back").click()
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_text("Denied by ines")).to_be_visible()


def test_resolving_needs_a_choice(site, page):
    id = site.books.unknown("ORD-C")
    page.goto(site.link)
    card(page, "ORD-C").get_by_role("link", name="Check and resolve").click()
    expect(page.get_by_label("Result as JSON")).to_be_empty()
    page.get_by_role("button", name="Resolve").click()
    assert site.books.get(id).state == "unknown"
    page.get_by_role("radio", name="It happened.").check()
    page.get_by_label("Result as JSON").fill('{"refund_id": "re_9"}')
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_text("Resolved by ines: it happened")).to_be_visible()
    assert site.books.get(id).result == {"refund_id": "re_9"}


def test_filtering_and_finding_lead_to_a_run(site, page):
    page.goto(site.link)
    page.get_by_role("link", name="All operations").click()
    page.get_by_role("link", name="Unknown", exact=True).click()
    expect(page.get_by_role("row").filter(has_text="ORD-1042")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="ORD-1043")).to_have_count(0)
    page.get_by_label("Operation or run id").fill("ticket-1042")
    page.get_by_label("User, for a run").fill("hugo")
    page.get_by_role("button", name="Find").click()
    expect(page.get_by_role("listitem").first).to_contain_text("Rembourse la commande ORD-1042.")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (320, "dark")])
def test_every_page_can_be_read_whatever_is_stored(site, page, width, scheme):
    ids = [site.unknown, site.books.hostile()]
    site.books.pending(reason="x" * 900), site.books.refund(deps="declined")
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for path in ("/", "/operations", *(f"/operations/{id}{part}" for id in ids for part in ("", "/run"))):
        page.goto(site.link.replace("/?", f"{path}?"))
        assert page.evaluate(FLAWS) == [], path
        assert page.locator("h1").count() == 1 and page.locator("script").count() == 0
