"""The support example with its stand-ins, served on loopback, and a client for it."""

import json
import socket
import time
from contextlib import contextmanager

import httpx

from examples.support.app import create_app
from examples.support.standins import StandIns, serving


def wait_for(condition, seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


class Client:
    """Each request is made as a user, whose token is looked up in `tokens`."""

    def __init__(self, url, tokens):
        self.url = url
        self.tokens = tokens
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def is_up(self):
        try:
            return self.http.get("/login").is_success
        except httpx.TransportError:
            return False

    def request(self, method, path, user, body=None, **headers):
        headers["Authorization"] = f"Bearer {self.tokens[user]}"
        return self.http.request(method, path, json=body, headers=headers)

    def ask(self, message, *, user="customer-1", key="message-1", **more):
        """The data of the `done` event, or None if the answer has none."""
        response = self.request("POST", "/runs", user, {"message": message, **more}, **{"Idempotency-Key": key})
        _, found, data = response.text.rpartition("event: done\ndata: ")
        return json.loads(data) if found else None

    def decide(self, operation_id, *, approved=True):
        return self.request("POST", f"/approvals/{operation_id}", "approver-1", {"approved": approved})


@contextmanager
def support_service(ledger):
    """Yields the `StandIns` and a `Client`. The service runs in a thread of this process, with its worker."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with StandIns(service_url=url, bank_delay=0.05) as standins:
            app = create_app(standins.settings(ledger), client=standins.model.client())
            client = Client(url, standins.shop.tokens)
            with serving(app, listener), client.http:
                yield standins, client
