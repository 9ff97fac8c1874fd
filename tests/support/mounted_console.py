"""The console mounted in an application with a cookie login, and a client that fills in its forms as a browser does."""

import html
import json
import re
from decimal import Decimal
from html.parser import HTMLParser
from typing import Annotated, Literal

from pydantic import Field, SecretStr
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from callwarden import Accepted, Caller, Context, Limit, Runtime, Write, tool
from callwarden.console import Reviewer, create_app
from callwarden.testing import ScriptedModel
from support.operations import Books

PREFIX = "/team/console"
STAFF = {
    "ines": Reviewer(tenant="acme", name="ines"),
    "omar": Reviewer(tenant="acme", name="omar"),
    "auditor": Reviewer(tenant="acme", name="auditor", read_only=True),
    "junior": Reviewer(tenant="acme", name="junior", may_decide=lambda op: op.arguments["cents"] <= 5000),
    "rival": Reviewer(tenant="globex", name="rival"),
}


@tool(
    Write(key=["order_id", "cents"], reconcile=lambda ctx, args: ctx.deps.get(ctx.operation_id), settle=3600),
    resource="order:{order_id}",
    approval=lambda ctx, args: args["cents"] > 2000,
    preview=lambda ctx, args: f"Refund {args['cents'] / 100:.2f} EUR on order {args['order_id']}",
    limits=[Limit("refunds a day", at_most=1_000_000, of="cents", per="user", within=86_400)],
    hide=["card"],
)
def refund(ctx: Context, order_id: str, cents: int, reason: str = "", pin: SecretStr | None = None) -> dict:
    """Refund an order."""
    if ctx.deps == "lost":
        raise ConnectionError
    return Accepted({"refund_id": "re_2"}) if ctx.deps == "later" else {"refund_id": "re_1", "card": "4242-9911"}


@tool(
    Write(),
    resource="order:{order_id}",
    approval=True,
    preview=lambda ctx, args: f"Voucher of {args['cents']} cents on order {args['order_id']}",
    editable=["cents", "rate", "channel", "urgent", "message", "skus", "pin"],
    limits=[Limit("vouchers an order", at_most=10_000, of="cents", per="resource")],
)
def voucher(
    order_id: str,
    cents: Annotated[int, Field(ge=1, le=9000)],
    rate: Decimal = Decimal("1.5"),
    channel: Literal["email", "post"] = "email",
    urgent: bool = False,
    message: str | None = None,
    skus: tuple[str, ...] = (),
    pin: SecretStr | None = None,
) -> str:
    """Give a voucher.

    Args:
        cents: Its value, in euro cents.
    """
    return f"{cents} {pin and pin.get_secret_value() == '7319'}"


class Shop(Books):
    """With this file's tools. `bank` is what `reconcile` finds, by operation id."""

    def __init__(self, ledger, **options):
        self.runtime, self.bank = Runtime([refund, voucher], ledger=ledger, **options), {}
        self.app = self.mount(lambda request: STAFF.get(request.cookies.get("session")))

    def mount(self, identify, prefix=PREFIX):
        console = create_app(self.runtime, identify=identify, deps=self.bank, login_url="/login")
        return Starlette(routes=[Mount(prefix, console)])

    def signed_in(self, name, **headers):
        browser = Browser(self.app, headers)
        browser.http.cookies["session"] = name
        return browser

    def voucher(self, order_id="ORD-V", cents=3000, run_id=None, **arguments):
        return self.call("voucher", {"order_id": order_id, "cents": cents, **arguments}, run_id=run_id).operation_id

    def chat(self, prompt, *replies, user="camille", tenant="acme", **options):
        """A run of an agent whose model is scripted."""
        with ScriptedModel(*replies) as model:
            return model.agent(self.runtime).run_sync(prompt, caller=Caller(tenant=tenant, user=user), **options)

    def output(self, id):
        """What the model reads when the operation's turn is executed again."""
        operation = self.get(id)
        return json.loads(self.call(operation.tool, operation.proposed, run_id=operation.run_id).output)


class Browser:
    def __init__(self, app, headers):
        self.http = TestClient(app, base_url="https://shop.example", headers=headers)

    def get(self, path="/", **query):
        return self.http.get(PREFIX + path, params=query)

    def open(self, id):
        return self.get(f"/operations/{id}")

    def follow(self, page, label):
        """None if the page has no such link."""
        found = re.search(rf'href="([^"]*)"[^>]*>(<bdi>|<code>)?{re.escape(label)}<', page.text)
        return found and self.http.get(html.unescape(found[1]))

    def submit(self, page, action, typed=None, /, headers=None, **more):
        """The page's first form for that action, with what it holds and what is typed."""
        address, fields = forms(page)[action]
        return self.http.post(address, data={**fields, **(typed or {}), **more}, headers=headers)


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found, self.fields, self.name, self.is_in_text = {}, {}, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.fields = {}
            if given.get("method") == "post":
                self.found.setdefault(given["class"], (given["action"], self.fields))
        elif tag == "input" and (given.get("type") != "radio" or "checked" in given):
            self.fields[given["name"]] = given.get("value", "")
        elif tag in ("textarea", "select"):
            self.name, self.is_in_text = given["name"], tag == "textarea"
        elif tag == "option" and "selected" in given:
            self.fields[self.name] = given["value"]

    def handle_data(self, text):
        if self.is_in_text:
            self.fields[self.name], self.is_in_text = text.removeprefix("\n").replace("\n", "\r\n"), False


def forms(page):
    """The address and the fields of the first form for each action."""
    parser = _Forms()
    parser.feed(page.text)
    return parser.found


def words(page):
    main = page.text.partition('<main id="main" class="wrap">')[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())


def listed(page):
    """The ids of the operations in a list, in order."""
    return re.findall(r'<(?:h2 id="title-|td>\s*<a class="title" href="[^"]*/operations/)(op_\w+)', page.text)


def in_order(text, *pieces):
    return re.search(".*".join(map(re.escape, pieces)), text)
