"""`callwarden console` over real HTTP, started as a user starts it."""

import html
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from support.command import callwarden, execute
from support.console import serving, shop_day
from support.mounted_console import in_order, words
from support.operations import HOSTILE, Books

from callwarden import Call, Caller, Retry, Runtime, Write, tool
from callwarden.console.pages._run import RUN_LINES
from callwarden.testing import ScriptedModel

pytestmark = pytest.mark.slow


class Visitor:
    def __init__(self, link):
        self.origin, self.token = link.split("/?token=")
        self.http = httpx.Client(base_url=self.origin, trust_env=False, follow_redirects=True, timeout=60)

    def get(self, path, **query):
        return self.http.get(path, params={"token": self.token, **query})

    def seen(self, id):
        return re.search(r'name="seen" value="(.*?)"', self.get(f"/operations/{id}").text)[1]

    def post(self, id, action, headers=None, **form):
        form["seen"] = form.get("seen") or self.seen(id)
        return self.http.post(f"/operations/{id}/{action}?token={self.token}", data=form, headers=headers)

    def follow(self, page, label):
        found = re.search(rf'href="([^"]*)">{label}<', page.text)
        return found and self.http.get(html.unescape(found[1]))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (books := Books(str(tmp_path_factory.mktemp("console") / "ledger.db"))).runtime, serving(books.ledger) as run:
        visitor = Visitor(run.link)
        with visitor.http:
            yield books, visitor


@pytest.fixture
def books(served):
    served[0].runtime.erase_sync(tenant="acme", all_users=True, force=True)
    return served[0]


@pytest.fixture
def web(served):
    return served[1]


def test_a_shop_day_on_each_database_and_the_token_in_no_log(ledger):
    unknown = shop_day(ledger)
    with serving(ledger) as console, (web := Visitor(console.link)).http:
        assert web.origin.startswith("http://127.0.0.1:") and len(web.token) >= 32
        assert in_order(
            words(web.get("/")),
            *("Awaiting approval 2 ", "Outcome unknown 1 ", "Refund 49.90 EUR on order ORD-1043", "amount_cents 4990"),
        )
        web.post(unknown, "resolve", happened="yes")
        assert in_order(
            words(web.get(f"/operations/{unknown}/run")),
            *("Rembourse la commande", "Call to lookup_order", "Lyon", "Call to create_refund", "Approval requested"),
            *("Approved by ines", "Attempt 1 gave no clear answer", "OUTCOME_UNKNOWN", "kept from the user"),
            *("est effectué", "reste à vérifier", "The run ended", "Resolved by ines: it happened"),
        )
        assert web.get("/missing").status_code == 404
    assert console.returncode == 0 and web.token not in console.rest and "Traceback" not in console.rest


def test_no_request_passes_without_the_token(books, web):
    id = books.pending("ORD-SECRET")
    form = {"seen": web.seen(id)}
    for query in ("", "?token=", "?token=wrong", f"?token={web.token[:-1]}", "?token=%C3%A9%FF%00"):
        for path in ("/", "/operations", f"/operations/{id}", f"/operations/{id}/whole", "/find", "/missing"):
            page = web.http.get(path + query)
            assert page.status_code == 403 and "ORD-SECRET" not in page.text and web.token not in page.text
        assert web.http.post(f"/operations/{id}/approve{query}", data=form).status_code == 403
    assert books.get(id).state == "awaiting_approval" and not web.http.cookies


def test_only_a_loopback_name_is_answered(web):
    def status(host):
        return web.http.get(f"/?token={web.token}", headers={"Host": host}).status_code

    assert {status(host) for host in ("shop.example", "127.0.0.1.example", "localhost.example:80")} == {403}
    assert {status(host) for host in ("localhost:9000", "127.0.0.1")} == {200}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "null"},
    ],
    ids=str,
)
def test_a_post_from_another_site_is_refused_even_with_the_token(books, web, headers):
    id = books.pending()
    assert web.post(id, "approve", headers).status_code == 403
    assert web.get(f"/operations/{id}/approve", seen=web.seen(id)).url.path == f"/operations/{id}"
    assert books.get(id).state == "awaiting_approval"


def test_every_answer_forbids_other_scripts_frames_caches_and_referrers(web):
    for page in (web.get("/"), web.get("/missing"), web.http.get("/")):
        policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (page.headers["Referrer-Policy"], page.headers["Cache-Control"]) == ("no-referrer", "no-store")


def test_another_tenants_operation_looks_like_a_missing_one(books, web):
    foreign = books.pending("ORD-THEIRS", tenant="globex", run_id="theirs")
    for path in ("/operations/{}", "/operations/{}/run", "/operations/{}/whole"):
        theirs, nobodys = web.get(path.format(foreign)), web.get(path.format("op_0"))
        assert theirs.status_code == 404 and theirs.text == nobodys.text
    assert web.post(foreign, "approve", seen="awaiting_approval.0.0").status_code == 404
    assert web.get("/operations", after=foreign).status_code == 404
    assert web.get("/find", id="theirs", user="camille").status_code == 404
    assert "ORD-THEIRS" not in web.get("/").text + web.get("/operations").text


def test_of_many_clicks_at_once_exactly_one_decides(books, web):
    id = books.pending()
    seen = web.seen(id)
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda action: words(web.post(id, action, seen=seen)), ["approve", "deny"] * 4))
    assert sum(" by you" in page for page in pages) == 4  # Those that made the same decision as the first.
    assert sum("Nothing was changed" in page for page in pages) == 4
    assert [decision.by for decision in books.get(id).decisions] == ["ines"]


def test_a_click_after_the_expiry_shows_it(books, web):
    with (hasty := Books(books.ledger, approval_ttl=0.01)).runtime:
        id = hasty.pending()
    time.sleep(0.05)
    assert in_order(words(web.post(id, "approve", seen="awaiting_approval.0.0")), "Nothing was changed", "Expired")
    assert not books.get(id).decisions


def test_a_verdict_does_not_cover_an_attempt_made_after_the_page_was_drawn(books, web):
    @tool(Write(idempotent_for=3600, retry=Retry(attempts=1)))
    def pay(cents: int) -> None:
        """Pay."""
        raise ConnectionError

    with Runtime([pay], ledger=books.ledger) as runtime:

        def send():
            calls = [Call(id="c", name="pay", arguments={"cents": 1})]
            return runtime.execute_sync(calls, caller=Caller(tenant="acme"), run_id="r")[0].operation_id

        seen = web.seen(id := send())
        send()
    assert len(books.get(id).attempts) == 2
    assert "Nothing was changed" in words(web.post(id, "resolve", seen=seen, happened="no"))
    assert books.get(id).state == "unknown"


def test_a_form_with_a_mistake_changes_nothing_and_keeps_what_was_typed(books, web):
    id = books.unknown()
    for form in ({}, {"happened": "no", "result": "1"}, {"happened": "yes", "result": "[" * 9000}):
        assert web.post(id, "resolve", **form).status_code == 400
    page = web.post(id, "resolve", happened="yes", result="re_1</textarea>")
    assert page.status_code == 400 and ">\nre_1&lt;/textarea&gt;</textarea>" in page.text
    assert web.post(id, "resolve", happened="yes", result="1" * 100_001).status_code == 413
    assert web.post(id, "release").status_code == 404
    assert books.get(id).state == "unknown"
    assert "as not having happened" in words(web.post(id, "resolve", happened="no", result=" "))
    assert books.get(id).state == "failed"


def test_a_form_whose_sender_leaves_changes_nothing_and_prints_no_traceback(books):
    id = books.pending()
    with serving(books.ledger) as console, (web := Visitor(console.link)).http:
        head = f"POST /operations/{id}/approve?token={web.token} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99"
        with socket.create_connection(("127.0.0.1", httpx.URL(web.origin).port)) as leaving:
            leaving.sendall(f"{head}\r\n\r\nseen={web.seen(id)}".encode())
        assert "Nothing has run yet" in words(web.get(f"/operations/{id}"))
    assert books.runtime.operation_sync(id, tenant="acme").state == "awaiting_approval"
    assert "Traceback" not in console.rest


def test_a_mangled_address_gets_a_plain_page(books, web):
    id = books.refund()
    assert web.get("/operations", state="nope").status_code == 400
    assert {web.get(f"/operations/{id}/run", start=start).status_code for start in ("-1", "²", "9" * 5000)} == {400}
    assert {web.get(path).status_code for path in ("/operations/%00", "/operations/%ED%A0%80", "/find")} == {404}


def test_a_run_of_an_own_loop_shows_its_operations_and_is_found_by_id(books, web):
    id = books.pending("ORD-1", run_id="a/b c")
    web.post(id, "deny", reason="Déjà remboursée")
    books.refund("ORD-2", run_id="a/b c")
    assert in_order(
        words(web.get("/find", id="a/b c", user="camille")),
        *("only its writes", "ORD-1", "Denied by ines", "Déjà remboursée", "ORD-2", "Attempt 1 succeeded"),
    )
    assert web.get("/find", id=f" {id} ").url.path == f"/operations/{id}"


def test_a_long_run_with_broken_calls_is_paged(books, web):
    with ScriptedModel([("missing", '{"cut": ')] * (RUN_LINES // 2 + 10), "Désolé.") as model:
        run = model.agent(books.runtime).run_sync("Go", caller=Caller(tenant="acme"))
    first = web.get("/find", id=run.id)
    assert '{"cut":' in words(first) and "The run ended" not in words(first)
    assert "The run ended" in words(web.follow(first, "Next page"))


def test_stored_text_stays_visible_text(books, web):
    id = books.hostile()
    pages = [web.get("/")]
    books.runtime.deny_sync(id, tenant="acme", by=HOSTILE, reason=HOSTILE)
    pages += [web.get(path) for path in ("/operations", f"/operations/{id}", f"/operations/{id}/run")]
    for page in pages:
        assert not re.search("<script>alert|[\x00\x1b\x9b\u202e]", page.text)
        assert "<script>alert(1)</script>\"'⟨U+001B⟩[2J⟨U+009B⟩⟨U+0000⟩⟨U+202E⟩ forged⟨U+D800⟩" in words(page)
    assert web.get(f"/operations/{id}/whole").json()["preview"] == HOSTILE


def test_a_huge_value_is_cut_and_cannot_be_approved_from_the_first_page(books, web):
    id = books.pending(reason="<" * 500_000 + "the end")
    inbox = web.get("/")
    assert "Read it all and decide" in words(inbox) and "/approve" not in inbox.text
    for path in ("/", "/operations", f"/operations/{id}", f"/operations/{id}/run"):
        assert len(web.get(path).content) < 120_000
    assert "Only the start of the arguments" in words(web.get(f"/operations/{id}"))
    assert web.get(f"/operations/{id}/whole").json()["arguments"]["reason"].endswith("the end")


def test_a_request_withdrawn_by_a_new_version_is_not_said_to_have_run_out_of_time(books, web):
    def close_account() -> None:
        """Close the account."""

    call, caller = Call(id="1", name="close_account", arguments={}), Caller(tenant="acme")
    for version in (1, 2):
        with Runtime([tool(Write(), approval=True, version=version)(close_account)], ledger=books.ledger) as runtime:
            [result] = runtime.execute_sync([call], caller=caller, run_id="run-1")
    assert "It was withdrawn, and never ran." in words(web.get(f"/operations/{result.operation_id}"))


def test_a_ledger_that_fails_gets_a_page_that_says_so(postgres):
    import psycopg

    with Books(postgres).runtime, serving(postgres) as console, (web := Visitor(console.link)).http:
        with psycopg.connect(postgres) as connection:
            connection.execute("drop table callwarden_operations cascade")
        page = web.get("/")
        assert page.status_code == 503 and "The ledger does not answer" in words(page)


def test_a_start_that_cannot_work_exits_2_and_creates_nothing(books, sqlite):
    mistyped = callwarden("console", "--ledger", sqlite, "--tenant", "acme")
    assert mistyped.returncode == 2 and sqlite in mistyped.stderr and not Path(sqlite).exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = callwarden("console", "--ledger", books.ledger, "--tenant", "acme", "--port", taken.getsockname()[1])
    assert busy.returncode == 2 and "--port" in busy.stderr and not busy.stdout


def test_a_write_with_no_resource_is_shown_beside_its_users_other_calls_of_that_tool(books, web):
    earlier, _, _ = books.noted(), books.noted(user="hugo"), books.refund()
    page = web.get(f"/operations/{books.noted()}")
    assert re.findall(r'class="title" href="/operations/(op_\w+)', page.text) == [earlier]


def test_a_mistyped_tenant_gets_a_hint(books):
    books.pending(), books.pending(tenant="globex")
    with serving(books.ledger, "--tenant", "Acmé") as console, (web := Visitor(console.link)).http:
        assert "check the spelling" in words(web.get("/")) and "globex" not in web.get("/").text
    assert "The nearest that it has: 'acme', 'globex'" in " ".join(console.rest.split())


def test_a_tab_from_before_a_restart_is_told_what_to_do_and_keeps_its_text(books, web):
    page = web.http.post(f"/operations/{books.pending()}/deny?token=old", data={"reason": "My words"})
    assert page.status_code == 403 and in_order(words(page), "has been restarted", "Nothing was changed", "My words")


def test_with_a_target_the_service_can_be_asked(books, web, tmp_path, monkeypatch):
    id = books.unknown()
    assert "Ask the service" not in words(web.get(f"/operations/{id}"))
    monkeypatch.chdir(tmp_path)
    Path("paid.txt").write_text(id)
    module = Path(__file__).parents[1] / "support/operations.py"
    Path("app.py").write_text("from operations import Bank\ndef bank_of(caller): return Bank()")
    options = ["--target", f"{module}:tools", "--deps", "app.py:bank_of"]
    with serving(books.ledger, *options) as console, (with_tools := Visitor(console.link)).http:
        assert "The service was asked: it happened" in words(with_tools.post(id, "reconcile"))


def test_a_missing_extra_names_the_install_command(books):
    without = "import sys; sys.modules['jinja2'] = None; from callwarden.cli._app import main; main()"
    done = execute([sys.executable, "-c", without, "console", "--ledger", books.ledger, "--tenant", "acme"])
    assert done.returncode == 2 and 'pip install ".[console]"' in done.stderr
