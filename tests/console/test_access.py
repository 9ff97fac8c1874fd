"""Who gets into the mounted console, and what each reviewer may see and do."""

import logging

import pytest
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient
from support.mounted_console import PREFIX, STAFF, Browser, forms, listed, words

from callwarden import Runtime
from callwarden.console import Reviewer, create_app
from callwarden.console._app import _routes

SEEN = {"seen": "awaiting_approval.0.0"}


def every_request(id):
    """One for each route, so that a new route cannot escape these tests."""
    for route in _routes().routes:
        for action in ("approve", "deny", "resolve", "preview", "reconcile") if "{action}" in route.path else [""]:
            yield min(route.methods), PREFIX + route.path.format(id=id, action=action)


def test_nobody_gets_in_without_a_login_and_what_they_typed_is_given_back(small_shop):
    id, stranger = small_shop.pending("ORD-SECRET"), small_shop.signed_in("nobody")
    for method, path in every_request(id):
        page = stranger.http.request(method, path, data={**SEEN, "reason": "My reason"})
        assert page.status_code == 403 and "ORD-SECRET" not in page.text and 'href="/login"' in page.text
        assert "My reason" in words(page)
    assert small_shop.get(id).state == "awaiting_approval"


def failing(request):
    raise RuntimeError("the session store is down")


async def failing_later(request):
    raise KeyError("session")


def finding_nobody(request):
    return next(reviewer for reviewer in STAFF.values() if reviewer.name == request.cookies.get("session"))


@pytest.mark.parametrize(
    "identify", [failing, failing_later, finding_nobody, lambda _: True, lambda _: {"tenant": "acme", "name": "x"}]
)
def test_an_identify_that_raises_or_gives_no_reviewer_lets_nobody_in(small_shop, identify, caplog):
    id, browser = small_shop.pending("ORD-SECRET"), Browser(small_shop.mount(identify), {})
    for page in (browser.get(), browser.http.post(f"{PREFIX}/operations/{id}/approve", data=SEEN)):
        assert page.status_code == 403 and "ORD-SECRET" not in page.text and "session store" not in page.text
    assert small_shop.get(id).state == "awaiting_approval"
    assert [record.levelno for record in caplog.records if "identify" in record.message] == [logging.ERROR] * 2


@pytest.mark.parametrize(("status", "header"), [(401, "WWW-Authenticate"), (303, "Location")])
def test_a_login_can_refuse_or_redirect_in_its_own_way(small_shop, status, header):
    def identify(request):
        raise HTTPException(status, headers={header: "/login"})

    page = TestClient(small_shop.mount(identify)).get(f"{PREFIX}/", follow_redirects=False)
    assert (page.status_code, page.headers[header]) == (status, "/login")


@pytest.mark.parametrize("prefix", ["", "/operations", "/équipe 1/{id}"])
def test_it_works_at_any_prefix_and_identify_sees_the_application(small_shop, prefix):
    async def identify(request):
        return request.app.state.reviewer

    id, app = small_shop.pending(), small_shop.mount(identify, prefix)
    app.state.reviewer, browser = STAFF["ines"], Browser(app, {})
    page = browser.submit(browser.http.get(prefix.format(id="x") + "/"), "approve")
    assert "Approved by you" in words(page) and small_shop.get(id).state == "approved"
    assert listed(browser.follow(page, "All operations")) == [id]


@pytest.mark.parametrize("passed_on", ["", "/api"])
def test_it_works_behind_a_proxy_whether_or_not_the_path_still_has_its_prefix(small_shop, passed_on):
    app = small_shop.mount(lambda _: STAFF["ines"])
    id, client = small_shop.pending(), TestClient(app, root_path="/api", follow_redirects=False)
    address, fields = forms(client.get(f"{passed_on}{PREFIX}/"))["approve"]
    answer = client.post(passed_on + address.removeprefix("/api"), data=fields)
    assert address.startswith(f"/api{PREFIX}/") and answer.headers["location"].startswith(f"/api{PREFIX}/")
    assert small_shop.get(id).state == "approved"


def test_its_prefix_with_no_slash_is_the_first_page(small_shop):
    id, console = small_shop.pending(), create_app(small_shop.runtime, identify=lambda _: STAFF["ines"])
    assert listed(TestClient(console, root_path=PREFIX).get(PREFIX)) == [id]


def test_another_tenant_sees_and_changes_nothing(shop):
    [operation] = shop.chat(
        "ORD-SECRET please", [("refund", {"order_id": "ORD-SECRET", "cents": 4990})], run_id="r1"
    ).pending
    rival = shop.signed_in("rival")
    for query in ({}, {"q": "secret"}, {"q": "r1"}, {"q": "camille"}, {"user": "camille", "id": "r1"}):
        for method, path in every_request(operation.id):
            page = rival.http.request(method, path, params={"decided": operation.id, **query}, data=SEEN)
            assert "ORD-SECRET" not in page.text and (page.status_code == 404 or operation.id not in path)
    assert rival.get("/operations", before=operation.id).status_code == 404
    assert not listed(rival.get("/operations", q=operation.id))
    assert shop.get(operation.id).state == "awaiting_approval"


@pytest.mark.parametrize(
    ("headers", "is_own"),
    [
        ({"Sec-Fetch-Site": "cross-site", "Origin": "https://other.example"}, False),
        ({"Sec-Fetch-Site": "same-site", "Origin": "https://blog.shop.example"}, False),
        ({"Origin": "https://other.example"}, False),
        ({"Origin": "https://shop.example:8443"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": "http://["}, False),
        ({"Referer": "https://other.example/shop.example"}, False),
        ({"Origin": "https://shop.example"}, True),
        ({"Origin": "http://help.example", "X-Forwarded-Host": "help.example"}, True),
        ({"Origin": "http://help.example", "Host": "help.example:80"}, True),
        ({"Origin": "http://help.example", "Host": "help.example:443"}, False),
        ({"Origin": "https://help.example", "Sec-Fetch-Site": "same-origin"}, True),
    ],
    ids=str,
)
def test_only_a_post_from_its_own_pages_counts_with_or_without_a_proxy(small_shop, headers, is_own):
    id, ines = small_shop.pending(), small_shop.signed_in("ines")
    assert ines.submit(ines.get(), "approve", headers=headers).status_code == (200 if is_own else 403)
    assert small_shop.get(id).state == ("approved" if is_own else "awaiting_approval")


def test_a_read_only_reviewer_sees_all_and_changes_nothing(small_shop):
    ids, auditor = [small_shop.voucher(), small_shop.unknown()], small_shop.signed_in("auditor")
    small_shop.bank[ids[1]] = {"refund_id": "re_7"}
    before = [small_shop.get(id) for id in ids]
    assert listed(auditor.get()) == ids[:1] and not forms(auditor.get())
    for id in ids:
        assert "read-only" in words(auditor.open(id)) and not forms(auditor.open(id))
        page = small_shop.signed_in("ines").open(id)
        assert {auditor.submit(page, action, happened="no").status_code for action in forms(page)} == {403}
    assert [small_shop.get(id) for id in ids] == before


def test_a_limited_reviewer_decides_only_what_the_limit_allows(small_shop):
    small, large, last = (small_shop.pending(cents=cents) for cents in (5000, 5001, 2500))
    junior, ines = small_shop.signed_in("junior"), small_shop.signed_in("ines")
    assert "beyond what you may decide" in words(junior.open(large)) and not forms(junior.open(large))
    assert {junior.submit(ines.open(large), action).status_code for action in ("approve", "deny")} == {403}
    assert junior.submit(junior.open(small), "approve").url.path.endswith(last)
    assert [small_shop.get(id).state for id in (small, large)] == ["approved", "awaiting_approval"]


def test_a_limited_reviewer_cannot_raise_an_amount_past_the_limit(small_shop):
    id, junior = small_shop.voucher(cents=3000), small_shop.signed_in("junior")
    for action in ("preview", "approve"):
        assert junior.submit(junior.open(id), action, {"argument.cents": "5001"}).status_code == 403
    assert small_shop.get(id).state == "awaiting_approval"


@pytest.mark.parametrize(
    "may_decide", [lambda op: op.arguments["missing"], lambda op: next(iter([])), lambda op: "yes", lambda op: None]
)
def test_only_true_from_may_decide_counts(small_shop, may_decide):
    id = small_shop.pending()
    browser = Browser(small_shop.mount(lambda _: Reviewer(tenant="acme", name="x", may_decide=may_decide)), {})
    assert browser.http.post(f"{PREFIX}/operations/{id}/approve", data=SEEN).status_code == 403


@pytest.mark.parametrize(
    ("options", "may_approve"),
    [
        ({"name": "Camille"}, False),
        ({"name": "Camille Martin", "user": "camille"}, False),
        ({"name": "camille", "user": "staff-7"}, True),
        ({"name": "camille", "may_approve_own": True}, True),
    ],
)
def test_ones_own_request_can_be_denied_but_by_default_not_approved(small_shop, options, may_approve):
    id = small_shop.pending(user="camille")
    browser = Browser(small_shop.mount(lambda _: Reviewer(tenant="acme", **options)), {})
    assert set(forms(browser.open(id))) == ({"approve", "deny"} if may_approve else {"deny"})
    browser.http.post(f"{PREFIX}/operations/{id}/approve", data=SEEN)
    assert small_shop.get(id).state == ("approved" if may_approve else "awaiting_approval")


def test_a_set_up_that_cannot_work_is_refused_at_once():
    with pytest.raises(TypeError, match="ledger"):
        create_app(Runtime([]), identify=lambda _: None)
    with pytest.raises(TypeError, match="identify"):
        create_app(Runtime([], ledger=":memory:"), identify=STAFF["ines"])
    with pytest.raises(TypeError, match="deps"):
        create_app(Runtime([], ledger=":memory:"), identify=lambda _: None, deps=lambda tenant, user: None)
    for fields in ({"tenant": None}, {"name": " "}, {"read_only": "false"}, {"may_decide": ["refund"]}):
        with pytest.raises((TypeError, ValueError), match=next(iter(fields))):
            Reviewer(**{"tenant": "acme", "name": "ines", **fields})


def test_deps_that_cannot_be_made_get_a_page_and_change_nothing(small_shop, caplog):
    def deps(caller):
        raise ConnectionError("the shop's database is down")

    console = create_app(small_shop.runtime, identify=lambda _: STAFF["ines"], deps=deps)
    browser, waiting, unknown = Browser(console, {}), small_shop.voucher(), small_shop.unknown()
    for id, action, typed in ((waiting, "preview", {"argument.cents": "10"}), (unknown, "reconcile", {})):
        page = browser.submit(browser.http.get(f"/operations/{id}"), action, typed)
        assert page.status_code == 500 and "Nothing was changed" in words(page) and "is down" not in page.text
    assert "ConnectionError" in caplog.text
    assert [small_shop.get(id).state for id in (waiting, unknown)] == ["awaiting_approval", "unknown"]
