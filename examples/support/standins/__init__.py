"""Stand-ins for all that the service talks to: the bank, the shop, the chat and a scripted model. Do not copy these.

They live in one process and are reached over HTTP, so every process of the service sees the same ones. They keep
nothing once they stop.
"""

import asyncio
import os
import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

import uvicorn
from fastapi import FastAPI

from callwarden.testing import ScriptedModel

from ..app import Settings
from .bank import FakeBank
from .chat import FakeChat
from .model import scripted_reply
from .shop import FakeShop

# What the bank does with a refund of each order is in `bank.py`, under the name in the last column.
ORDERS = [
    ("ORD-1042", "delivered", 4990, "late"),
    ("ORD-1043", "delivered", 1500, "early"),
    ("ORD-1044", "delivered", 3000, "twice"),
    ("ORD-1045", "delivered", 3000, "out_of_order"),
    ("ORD-1046", "delivered", 3000, "fails"),
    ("ORD-1047", "delivered", 3000, "fails_after_success"),
    ("ORD-1048", "shipped", 3000, "late"),
]


class StandIns:
    """Serves inside `with`. `service_url` is where the bank sends its webhooks, and `echo` prints the chat."""

    def __init__(self, *, service_url: str, echo: bool = False, bank_delay: float = 2) -> None:
        self.service_url = service_url
        self.bank = FakeBank(f"{service_url}/webhooks/bank", delay=bank_delay)
        self.shop = FakeShop()
        self.chat = FakeChat(echo=echo)
        self.model = ScriptedModel(always=scripted_reply)
        self.app = FastAPI()
        for prefix, standin in (("/bank", self.bank), ("/shop", self.shop), ("/chat", self.chat)):
            self.app.include_router(standin.router, prefix=prefix)

        self.shop.add_account("acme", "customer-1", "refunds")
        self.shop.add_account("acme", "approver-1", "approve")
        for order_id, status, cents, course in ORDERS:
            self.add_order("acme", "customer-1", order_id, cents, course=course, status=status)

    def add_order(
        self, tenant: str, user: str, order_id: str, cents: int, *, course: str = "late", status: str = "delivered"
    ) -> None:
        order = {"status": status, "total_cents": cents, "payment_id": self.bank.add_payment(course)}
        self.shop.orders[tenant, user, order_id] = order

    def __enter__(self) -> "StandIns":
        with ExitStack() as stack:
            stack.enter_context(self.model)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.enter_context(serving(self.app, listener))
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def settings(self, ledger: str, *, model: str | None = None, lease: float = 30) -> Settings:
        return Settings(
            ledger=ledger,
            model=model or "scripted",
            public_url=self.service_url,
            shop_url=f"{self.url}/shop",
            chat_url=f"{self.url}/chat",
            bank_url=f"{self.url}/bank",
            bank_webhook_secret=self.bank.secret,
            lease=lease,
        )

    def environment(self, ledger: str, *, model: str | None = None, lease: float = 30) -> dict[str, str]:
        """The same settings, as the variables that a process of the service reads."""
        settings = self.settings(ledger, model=model, lease=lease)
        variables = {f"SUPPORT_{name.upper()}": str(value) for name, value in asdict(settings).items()}
        variables["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
        if model is None:
            variables |= {"OPENAI_BASE_URL": self.model.base_url, "OPENAI_API_KEY": "scripted"}
        return variables


@contextmanager
def serving(app: FastAPI, listener: socket.socket):
    """Serve an application from a thread. Until it is ready, requests wait in the listener's queue."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_keep_alive=60))
    thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
